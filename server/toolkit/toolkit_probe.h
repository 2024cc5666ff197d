#pragma once

#include <memory>

#include "server/worker/worker.h"

namespace cubind {

struct ProbedToolkit {
  ToolkitPtr toolkit;
  // The worker that passed the probe, ready for its first job.
  std::unique_ptr<Worker> worker;
};

absl::StatusOr<ProbedToolkit> ProbeToolkit(const WorkerOptions& options, const ToolkitFiles& files);

}  // namespace cubind
