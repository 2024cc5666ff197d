#pragma once

#include "common/toolkit.h"
#include "server/worker/pipe.h"

namespace cubind {

// Loads and probes the toolkit, says Hello, and runs Jobs until the pipe closes.
absl::Status ServeJobs(const ToolkitFiles& toolkit, Pipe& pipe);

}  // namespace cubind
