#include "common/base/paths.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace cubind {

absl::string_view FolderOf(absl::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == absl::string_view::npos) return ".";
  return path.substr(0, slash == 0 ? 1 : slash);
}

absl::string_view BaseNameOf(absl::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string JoinPath(absl::string_view folder, absl::string_view path) {
  if (folder.empty() || absl::StartsWith(path, "/")) return std::string(path);
  return absl::StrCat(folder, absl::EndsWith(folder, "/") ? "" : "/", path);
}

bool IsInside(absl::string_view path, absl::string_view folder) {
  if (folder.empty() || !absl::StartsWith(path, folder)) return false;
  return path.size() == folder.size() || path[folder.size()] == '/' || folder.back() == '/';
}

}  // namespace cubind
