#pragma once

#include "common/base/status.h"
#include "common/cuda/toolkit.h"

namespace cubind {

// Puts this worker in its sandbox. Call it once NVRTC is loaded, and before NVRTC runs. Only a
// worker that has no NVRTC may run the packing program.
absl::Status Confine(const ToolkitFiles& toolkit);

}  // namespace cubind
