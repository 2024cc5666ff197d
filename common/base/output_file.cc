#include "common/base/output_file.h"

#include <fcntl.h>

#include <array>
#include <climits>
#include <optional>

#include "common/base/file_rights.h"
#include "common/base/files.h"
#include "common/base/paths.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "common/base/unique_fd.h"

namespace cubind {
namespace {

// Follows symlinks to the path where the file is or will be. Empty if a link leads through /proc,
// as /dev/stdout does: that names an open descriptor, whose owner would not see a replaced file.
std::optional<std::string> BehindSymlinks(std::string path) {
  constexpr int kMostLinks = 40;
  for (int links = 0; links < kMostLinks; ++links) {
    if (IsInside(RealPath(std::string(FolderOf(path))), "/proc")) break;
    std::array<char, PATH_MAX> target{};
    if (readlink(path.c_str(), target.data(), target.size() - 1) < 0) return path;
    path = JoinPath(FolderOf(path), target.data());
  }
  return std::nullopt;
}

absl::Status CannotWrite(const std::string& path, const std::string& cause) {
  return InvalidRequest("cannot write ", Quoted(path), ": ", cause, "; name another with -o");
}

}  // namespace

bool IsStandardOutput(const std::string& path) {
  return path == "-" || path == "/dev/stdout" || path == "/dev/fd/1" || path == "/proc/self/fd/1";
}

absl::Status CheckOutput(const std::string& path, const std::vector<std::string>& inputs) {
  if (IsStandardOutput(path)) return absl::OkStatus();
  const std::optional<FileStamp> stamp = FileStamp::Of(path);
  if (!stamp) {
    const std::string folder(FolderOf(path));
    if (access(folder.c_str(), W_OK) != 0) return CannotWrite(path, ErrnoText());
    return absl::OkStatus();
  }
  if (S_ISDIR(stamp->mode)) return CannotWrite(path, "it is a folder");
  for (const std::string& input : inputs) {
    const std::optional<FileStamp> other = FileStamp::Of(input);
    if (S_ISREG(stamp->mode) && other && other->device == stamp->device &&
        other->inode == stamp->inode) {
      return CannotWrite(path, absl::StrCat("it is the input ", Quoted(input)));
    }
  }
  return absl::OkStatus();
}

absl::Status WriteOutput(const std::string& path, absl::string_view content) {
  if (IsStandardOutput(path)) {
    return WriteAll(STDOUT_FILENO, content) ? absl::OkStatus() : CannotWrite(path, ErrnoText());
  }
  const std::optional<FileStamp> stamp = FileStamp::Of(path);
  const std::optional<std::string> file = BehindSymlinks(path);
  if (file && (!stamp || S_ISREG(stamp->mode))) {
    if (!stamp) return WriteFileAtomically(*file, content);
    return FileRights{.file_mode = stamp->mode & ACCESSPERMS}.Write(*file, content);
  }
  const UniqueFd fd(open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  return fd && WriteAll(fd.get(), content) ? absl::OkStatus() : CannotWrite(path, ErrnoText());
}

}  // namespace cubind
