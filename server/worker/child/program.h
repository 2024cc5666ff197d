#pragma once

#include <string>

#include "common/base/status.h"
#include "internal/worker.pb.h"

namespace cubind {

// Runs a program for a job, in a worker's sandbox. The job's inputs and outputs are files in the
// working folder, which is the worker's scratch folder and is emptied afterwards. The Entry gets
// the outputs, both streams and the exit code; it has failed unless that is 0.
//
// The program and all its descendants stay in the worker's process group. The daemon therefore
// counts their memory with the worker's, and they die with it: at a limit, when the request is
// cancelled, and when the daemon ends.
absl::StatusOr<internal::JobResult> RunProgram(const std::string& program,
                                               const internal::Job& job);

}  // namespace cubind
