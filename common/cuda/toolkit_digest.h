#pragma once

#include <string>

#include "common/base/status.h"
#include "common/cuda/toolkit.h"

namespace cubind {

// SHA-256 of a file of any size.
absl::StatusOr<Digest> DigestOfFile(const std::string& path);

// What Toolkit::digest is. It reads the library and its builtins, about 100 MiB.
absl::StatusOr<Digest> ToolkitDigest(const ToolkitFiles& files);

// The same, but kept under `cache_folder` for as long as neither file's stamp changes.
absl::StatusOr<Digest> RememberedToolkitDigest(const ToolkitFiles& files,
                                               const std::string& cache_folder);

}  // namespace cubind
