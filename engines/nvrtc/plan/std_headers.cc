#include "engines/nvrtc/plan/std_headers.h"

#include "common/base/paths.h"

namespace cubind {
namespace {

constexpr StdHeader kStdHeaders[] = {
#include "std_headers.inc"
};

}  // namespace

std::span<const StdHeader> StdHeaders() { return kStdHeaders; }

std::optional<absl::string_view> StdHeaderAt(absl::string_view path) {
  if (FolderOf(path) != kStdHeaderFolder) return std::nullopt;
  for (const StdHeader& header : kStdHeaders) {
    if (header.name == BaseNameOf(path)) return header.content;
  }
  return std::nullopt;
}

std::optional<FileFacts> StdHeaderFacts(absl::string_view path) {
  if (!IsInside(path, kStdHeaderFolder)) return std::nullopt;
  if (path == kStdHeaderFolder) return FileFacts{.kind = v1::Lookup::KIND_FOLDER};
  const std::optional<absl::string_view> content = StdHeaderAt(path);
  if (!content) return FileFacts{};
  // Its place in this program's memory stands for its inode.
  return FileFacts{
      .kind = v1::Lookup::KIND_FILE,
      .stamp = {.inode = reinterpret_cast<uintptr_t>(content->data()), .size = content->size()},
      .digest = Digest::Of(*content)};
}

}  // namespace cubind
