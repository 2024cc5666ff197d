#pragma once

#include <string>

#include "common/base/unique_fd.h"
#include "server/store/remote/remote_backend.h"

namespace cubind {

// Files under a folder that several users and machines share, perhaps over NFS. What is made here
// gets the permissions of the folder itself, whatever the umask. Paths are absolute. Immutable.
class TeamFolder {
 public:
  explicit TeamFolder(std::string root) : root_(std::move(root)) {}

  const std::string& root() const { return root_; }

  // No descriptor if the path is absent or no regular file.
  absl::StatusOr<UniqueFd> Open(const std::string& path) const;
  // A new file, and the folders above it. No descriptor if the path exists.
  absl::StatusOr<UniqueFd> Create(const std::string& path) const;

  // More than `limit` bytes is limit_exceeded.
  static absl::StatusOr<std::string> ReadAll(const UniqueFd& file, uint64_t limit,
                                             TransferDeadline& deadline);
  // Readers see the old content or the new.
  absl::Status Replace(const std::string& path, absl::string_view bytes,
                       TransferDeadline& deadline) const;

 private:
  absl::Status MakeFoldersAbove(const std::string& path, mode_t mode) const;

  const std::string root_;
};

}  // namespace cubind
