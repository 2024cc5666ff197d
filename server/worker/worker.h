#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "common/toolkit.h"
#include "cubind/v1/worker.pb.h"
#include "server/worker/pipe.h"
#include "server/worker/resources.h"

namespace cubind {

struct WorkerOptions {
  // The path of cubind-worker.
  std::string program;
  std::chrono::milliseconds job_timeout = std::chrono::seconds(300);
  uint64_t memory_limit = uint64_t{8} << 30;
};

// Whether ToolkitFiles::packer is the fatbinary program, rather than a library.
bool IsPackingProgram(const std::string& packer);

// Supplies a path that the compiler asked for. A failure ends the job with that status.
using FileServer = std::function<absl::StatusOr<v1::ServedFile>(const std::string& path)>;

// A child process with one toolkit loaded. One thread at a time may use it. Destroying it kills
// the process, which is also the only way to stop a compile.
class Worker {
 public:
  // Returns at once; the process loads and probes its toolkit meanwhile.
  static absl::StatusOr<std::unique_ptr<Worker>> Start(const WorkerOptions& options,
                                                       const ToolkitFiles& files);
  ~Worker();

  // Waits for the probe. Unavailable if the toolkit failed it.
  absl::StatusOr<v1::Hello> AwaitHello(const Tick& tick);

  // Besides the failures of `files` and `tick`: timeout, out_of_memory and compiler_crashed.
  // After any failure the worker is no longer Usable.
  absl::StatusOr<v1::JobResult> Run(const v1::Job& job, const FileServer& files, const Tick& tick);

  bool Usable();
  pid_t pid() const { return pid_; }
  // The most private memory seen during the last job.
  uint64_t peak_memory() const { return peak_memory_; }

 private:
  Worker(WorkerOptions options, ToolkitFiles files, pid_t pid, UniqueFd socket, UniqueFd lifeline);

  absl::StatusOr<v1::JobResult> Converse(const v1::Job& job, const FileServer& files,
                                         const Tick& tick);
  // Ends the process. Returns `cause`, or how the process died if `cause` is a broken pipe.
  absl::Status End(const absl::Status& cause);

  const WorkerOptions options_;
  const ToolkitFiles files_;
  const pid_t pid_;
  const Resources resources_;
  const uint64_t oom_kills_at_start_;
  Pipe pipe_;
  UniqueFd lifeline_;
  std::optional<v1::Hello> hello_;
  bool ended_ = false;
  uint64_t peak_memory_ = 0;
};

}  // namespace cubind
