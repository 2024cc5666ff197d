#pragma once

#include "common/cuda/toolkit.h"
#include "server/worker/pipe.h"

namespace cubind {

// Loads the toolkit, says Hello, and runs Jobs until the pipe closes.
absl::Status ServeJobs(const ToolkitFiles& toolkit, Pipe& pipe);

// For a worker without NVRTC: says Hello, and runs the packing program for one Job.
absl::Status ServeOnePack(const ToolkitFiles& toolkit, Pipe& pipe);

}  // namespace cubind
