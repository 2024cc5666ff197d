// nvcc reads the values of many options as lists with commas, as in `-Xptxas -O3,-v`. NVRTC does
// not.
#pragma once

#include "engines/nvrtc/plan/nvcc_flags.h"

namespace cubind {

// Gives each item of a list its own option. A value that NVRTC can take whole, and that may be
// meant whole, stays as it is: `-DSIZES=1,2` is one macro.
absl::StatusOr<RequestOptions> SplitLists(RequestOptions given);

}  // namespace cubind
