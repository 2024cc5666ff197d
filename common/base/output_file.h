// The files that a command's -o names.
#pragma once

#include <string>
#include <vector>

#include "common/base/status.h"

namespace cubind {

// Whether `path` is `-`, or another name for standard output.
bool IsStandardOutput(const std::string& path);

// Refuses an output path that is a folder, whose folder is missing, or that is one of `inputs`.
absl::Status CheckOutput(const std::string& path, const std::vector<std::string>& inputs);

// A regular file is replaced atomically, behind any symlinks, and keeps its mode. Devices, pipes
// and names such as /dev/stdout are written in place.
absl::Status WriteOutput(const std::string& path, absl::string_view content);

}  // namespace cubind
