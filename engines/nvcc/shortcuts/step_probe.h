#pragma once

#include "server/worker/worker.h"

namespace cubind::engines::nvcc {

// Proves that with this nvcc and host compiler, a call whose steps are resumed and run side by side
// gives the result of a plain one, byte for byte. Otherwise says what went wrong. It leaves no
// paused step in the worker.
absl::Status ProbeStepShortcuts(const Tool& tool, Worker& worker, const Tick& tick);

}  // namespace cubind::engines::nvcc
