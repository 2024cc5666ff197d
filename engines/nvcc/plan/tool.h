// The Tool of the nvcc engine: one nvcc with one host compiler.
#pragma once

#include <string>
#include <vector>

#include "common/base/status.h"

namespace cubind::engines::nvcc {

// The positions in Tool::files of nvcc and of gcc or g++. The parts follow them.
inline constexpr size_t kNvccFile = 0;
inline constexpr size_t kHostCompilerFile = 1;

// Both compilers find their headers from their own folders. Lookups call those folders this.
inline constexpr char kNvccMount[] = "__cubind/nvcc";
inline constexpr char kHostMount[] = "__cubind/host";

// `path` with the folders of these compilers in the place of those two names.
std::string WithRealFolders(absl::string_view path, const std::vector<std::string>& files);

// nvcc and the host compiler, then every file of theirs that a compile runs or loads: nvcc.profile,
// cudafe++, cicc, libdevice, ptxas, fatbinary, cc1plus, gcc's specs, the assembler, and the shared
// libraries of the last three, glibc aside. It asks both compilers where these are.
absl::StatusOr<std::vector<std::string>> FindParts(const std::vector<std::string>& compilers);

}  // namespace cubind::engines::nvcc
