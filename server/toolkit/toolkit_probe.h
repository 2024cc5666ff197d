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

// SHA-256 of a file of any size.
absl::StatusOr<Digest> DigestOfFile(const std::string& path);

}  // namespace cubind
