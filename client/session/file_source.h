#pragma once

#include <string>

#include "common/base/status.h"
#include "common/files/file_index.h"

namespace cubind {

// The files that a compile sees. Paths are absolute and in the client's own terms, as ClientPath
// in mounts.h gives them: `..` and symlinks are not resolved. Called on the thread of the request.
class FileSource {
 public:
  virtual ~FileSource() = default;

  // Two paths are the same file if their stamps have the same device and inode. The only other
  // fields that are used are size and mtime_ns.
  virtual FileFacts Examine(const std::string& path) = 0;
  virtual absl::StatusOr<std::string> Read(const std::string& path) = 0;
};

}  // namespace cubind
