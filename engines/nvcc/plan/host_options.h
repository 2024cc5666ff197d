#pragma once

#include "absl/strings/string_view.h"

namespace cubind::engines::nvcc {

// Whether an option of gcc's touches no file, runs no program, and does not depend on the machine.
bool IsSafeHostOption(absl::string_view word);

}  // namespace cubind::engines::nvcc
