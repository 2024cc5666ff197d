// `--format header`: a fatbin as an array in a C and C++ header.
#pragma once

#include <string>

#include "common/base/status.h"

namespace cubind {

// The header to write at `path`. For `gen/my-kernel.h` it defines `my_kernel_fatbin` and
// `my_kernel_fatbin_size`. Nothing else of the path enters the text.
std::string HeaderText(absl::string_view path, absl::string_view fatbin);

// Whether `text` is such a header, perhaps reformatted or with a licence put on top.
bool IsHeaderText(absl::string_view text);
absl::StatusOr<std::string> FatbinInHeader(absl::string_view text);

}  // namespace cubind
