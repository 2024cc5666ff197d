#include "server/store/remote/team_folder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "common/base/files.h"
#include "common/base/paths.h"
#include "common/base/text.h"

namespace cubind {
namespace {

constexpr size_t kFileChunk = 256 << 10;

absl::Status FileFailure(absl::string_view verb, const std::string& path) {
  const std::string cause = ErrnoText();
  return Unavailable("cannot ", verb, " ", Quoted(path), ": ", cause);
}

absl::Status WriteFailure(const std::string& path) {
  const char* advice = "";
  if (errno == EACCES) advice = "; ask for write access, or add ?read-only";
  if (errno == EROFS) advice = "; add ?read-only or, under systemd, name it in ReadWritePaths";
  return Unavailable(FileFailure("write", path).message(), advice);
}

}  // namespace

absl::StatusOr<UniqueFd> TeamFolder::Open(const std::string& path) const {
  // Another user could leave a pipe or a link here.
  constexpr int kFlags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW;
  UniqueFd file(open(path.c_str(), kFlags));
  if (!file && (errno == ENOENT || errno == ESTALE)) {
    // NFS caches the absence of a name. Opening the folder makes it check again.
    for (size_t slash = root_.size(); slash != path.npos; slash = path.find('/', slash + 1)) {
      if (!UniqueFd(open(path.substr(0, slash).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC))) break;
    }
    file = UniqueFd(open(path.c_str(), kFlags));
  }
  if (!file && errno != ENOENT && errno != ESTALE && errno != ELOOP) {
    return FileFailure("read", path);
  }
  struct stat status {};
  if (file && (fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode))) file.Close();
  return file;
}

// Each folder is made under a temporary name, so that no other user sees it before it has its
// permissions.
absl::Status TeamFolder::MakeFoldersAbove(const std::string& path, mode_t mode) const {
  for (size_t slash = root_.size(); (slash = path.find('/', slash + 1)) != path.npos;) {
    const std::string folder = path.substr(0, slash);
    if (FileStamp::Of(folder)) continue;
    const std::string temporary = TemporaryPathBeside(folder);
    if (mkdir(temporary.c_str(), mode & 0777) != 0) {
      if (errno == ENOENT) break;
      return WriteFailure(root_);
    }
    // systemd's RestrictSUIDSGID refuses a chmod with the set-group-ID bit. The folder has
    // inherited that bit, so it is right if the umask has taken nothing from the group.
    if (chmod(temporary.c_str(), mode) != 0 && errno == EPERM) {
      const std::optional<FileStamp> made = FileStamp::Of(temporary);
      if (made && (mode & S_IRWXG & ~made->mode) != 0) {
        rmdir(temporary.c_str());
        return Unavailable("cannot let the group use new folders in ", Quoted(root_),
                           "; set the daemon's umask to 0002");
      }
    }
    if (rename(temporary.c_str(), folder.c_str()) != 0) rmdir(temporary.c_str());
  }
  return absl::OkStatus();
}

absl::StatusOr<UniqueFd> TeamFolder::Create(const std::string& path) const {
  std::optional<FileStamp> root = FileStamp::Of(root_);
  if (!root) {
    std::error_code ignored;
    std::filesystem::create_directories(std::string(FolderOf(root_)), ignored);
    const mode_t above = FileStamp::Of(std::string(FolderOf(root_))).value_or(FileStamp()).mode;
    if (mkdir(root_.c_str(), 0770) != 0) {
      if (errno != EEXIST) return FileFailure("make", root_);
    } else if ((above & (S_IWGRP | S_IWOTH)) == S_IWGRP) {
      chmod(root_.c_str(), 0770 | (above & S_ISGID));  // It is inside a group's folder.
    }
    if (!(root = FileStamp::Of(root_))) return FileFailure("read", root_);
  }
  // Another daemon's rename may replace a folder that is still empty, so one retry is not enough.
  constexpr int kTries = 4;
  for (int tries = 1;; ++tries) {
    UniqueFd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, root->mode & 0666));
    if (file) fchmod(file.get(), root->mode & 0666);
    if (file || errno == EEXIST) return file;
    if (errno != ENOENT || tries == kTries) return WriteFailure(path);
    // Without the sticky bit, which would keep one user from replacing another's Manifest.
    CUBIND_RETURN_IF_ERROR(MakeFoldersAbove(path, root->mode & (S_ISGID | 0777)));
  }
}

absl::StatusOr<std::string> TeamFolder::ReadAll(const UniqueFd& file, uint64_t limit,
                                                TransferDeadline& deadline) {
  struct stat status {};
  fstat(file.get(), &status);
  if (static_cast<uint64_t>(status.st_size) > limit) {
    return LimitExceeded("it is larger than --shared-max-size");
  }
  std::string bytes(status.st_size, '\0');
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = read(file.get(), &bytes[done], std::min(bytes.size() - done, kFileChunk));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return Unavailable("cannot read a file: ", ErrnoText());
    if (count == 0) bytes.resize(done);
    deadline.AddProgress(count);
    done += count;
  }
  return bytes;
}

absl::Status TeamFolder::Replace(const std::string& path, absl::string_view bytes,
                                 TransferDeadline& deadline) const {
  const std::string temporary = TemporaryPathBeside(path);
  CUBIND_ASSIGN_OR_RETURN(UniqueFd file, Create(temporary));
  while (!bytes.empty() && WriteAll(file.get(), bytes.substr(0, kFileChunk))) {
    deadline.AddProgress(kFileChunk);
    bytes.remove_prefix(std::min(bytes.size(), kFileChunk));
  }
  // NFS reports a full disk on close.
  if (bytes.empty() && close(file.Release()) == 0 && rename(temporary.c_str(), path.c_str()) == 0) {
    return absl::OkStatus();
  }
  absl::Status failure = FileFailure("write", path);
  unlink(temporary.c_str());
  return failure;
}

}  // namespace cubind
