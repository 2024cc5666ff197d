#pragma once

#include "engines/nvrtc/plan/nvrtc.h"
#include "server/worker/child/daemon.h"

namespace cubind {

// Compiles with the daemon's files. A job with `room` takes its stages from the daemon as well.
v1::JobResult RunCompile(const Nvrtc& nvrtc, const v1::Job& job, Daemon& daemon);

}  // namespace cubind
