#pragma once

#include <string>
#include <vector>

#include "engines/nvcc/plan/options.h"
#include "engines/nvcc/worker/paused_steps.h"
#include "server/worker/child/executor.h"
#include "server/worker/child/program.h"

namespace cubind::engines::nvcc {

// Runs whole calls of one nvcc, with the client's files.
class NvccRunner final : public Executor {
 public:
  NvccRunner(const std::vector<std::string>& files, SandboxPolicy& policy);

  absl::StatusOr<internal::JobResult> Run(const internal::ToWorker& message,
                                          DaemonPipe& daemon) override;
  internal::Hello Probe() override;

 private:
  ProgramRun RunFor(const internal::Job& job, const std::vector<Option>& options);
  // Tells nvcc where the source really is, if the job's output depends on that.
  absl::Status AddRealSource(const internal::Job& job, std::vector<std::string>& environment);
  absl::StatusOr<internal::JobResult> RunWithShortcuts(ProgramRun run,
                                                       const internal::StepShortcuts& shortcuts);
  absl::StatusOr<internal::JobResult> Compile(const internal::ToWorker& message,
                                              ProgramFiles::Ask ask);

  const std::vector<std::string> tool_files_;
  ProgramFiles files_;
  PausedSteps paused_{files_};
};

}  // namespace cubind::engines::nvcc
