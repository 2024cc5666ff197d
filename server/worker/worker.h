#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "common/cuda/tool.h"
#include "internal/worker.pb.h"
#include "server/worker/memory_guard.h"
#include "server/worker/pipe.h"
#include "server/worker/scratch_folder.h"

namespace cubind {

struct WorkerOptions {
  // The path of cubind-worker.
  std::string executable;
  std::chrono::milliseconds task_timeout = std::chrono::seconds(300);
  // In its place for a Tool that is an executable.
  std::chrono::milliseconds executable_timeout = std::chrono::minutes(30);
  uint64_t memory_limit = uint64_t{8} << 30;
  // Shared by all the workers that are started with copies of these options.
  std::shared_ptr<MemoryGuard> memory_guard = std::make_shared<MemoryGuard>();
  // Whether workers should share one memory layout, so that they can take each other's
  // Checkpoints. That means no address space randomisation.
  bool share_layout = false;
  // Whether to test the Tool and describe it in the Hello, which otherwise has only a layout.
  bool probe = false;
};

// How a worker is told of WorkerOptions::probe.
inline constexpr char kProbeVariable[] = "CUBIND_PROBE";

// A worker's memory, saved while its compiler was paused.
struct Checkpoint {
  UniqueFd image;
  uint64_t bytes = 0;
  // As in Hello.
  std::string layout;
};
using CheckpointPtr = std::shared_ptr<const Checkpoint>;

// Supplies a path that the compiler asked for. A failure ends the task with that status.
using FileServer = std::function<absl::StatusOr<internal::ServedFile>(const std::string& path)>;

// A child process that runs the tasks of one Tool. One thread at a time may use it. Destroying it
// kills the process and all that it has started, which is also the only way to stop a compile.
class Worker {
 public:
  // Returns at once; the process loads its Tool meanwhile.
  static absl::StatusOr<std::unique_ptr<Worker>> Start(const WorkerOptions& options,
                                                       const Tool& tool);
  ~Worker() { Kill(); }

  void Kill() { End(absl::OkStatus()).IgnoreError(); }

  // Unavailable if the Tool did not load, or failed its probe.
  absl::StatusOr<internal::Hello> AwaitHello(const Tick& tick);

  // Besides the failures of `files` and `tick`: timeout, out_of_memory and compiler_crashed.
  // After any failure the worker is no longer Usable. `message` is a Task, which runs from the
  // worker's start, or a Resume.
  absl::StatusOr<internal::TaskResult> Run(const internal::ToWorker& message,
                                           const FileServer& files, const Tick& tick);

  // For a worker that is paused. Null if the memory cannot be had.
  absl::StatusOr<CheckpointPtr> Save(const Tick& tick);
  // Goes to a Checkpoint of this worker's layout or, with null, to the start. Returns at once.
  void Rewind(const CheckpointPtr& checkpoint, bool wipe = false);
  // Whether it is there, or on the way.
  bool IsAt(const CheckpointPtr& checkpoint) const;
  // Whether a task would start at once.
  bool Ready() const;

  bool Usable();
  // Whether a signal from outside ended it, rather than a fault of its own.
  bool killed() const { return killed_; }
  std::chrono::milliseconds time_limit() const {
    return scratch_ ? options_.executable_timeout : options_.task_timeout;
  }
  pid_t pid() const { return pid_; }
  // The private memory of the process and of all that it has started.
  uint64_t Memory() const;
  // The most that was seen during the last task.
  uint64_t peak_memory() const { return peak_memory_; }

  // A Shortcut's record of the processes that it keeps paused in this worker. It is released when
  // they die with the worker. The pool gives this worker the next task, and spares it background
  // tasks.
  std::shared_ptr<void> paused_processes;

 private:
  Worker(WorkerOptions options, std::unique_ptr<ScratchFolder> scratch, pid_t pid, UniqueFd socket,
         UniqueFd lifeline);

  absl::StatusOr<internal::TaskResult> Converse(const internal::ToWorker& message,
                                                const FileServer& files, const Tick& tick,
                                                int descriptor = -1);
  // Ends the process. Returns `cause`, or how the process died if `cause` is a broken pipe.
  absl::Status End(const absl::Status& cause);

  const WorkerOptions options_;
  // Null unless the Tool is an executable.
  const std::unique_ptr<ScratchFolder> scratch_;
  const pid_t pid_;
  const Resources resources_;
  const uint64_t oom_kills_at_start_;
  Pipe pipe_;
  UniqueFd lifeline_;
  std::optional<internal::Hello> hello_;
  // Null for the start, and empty once a task has moved on.
  std::optional<std::weak_ptr<const Checkpoint>> position_{std::in_place};
  // Rewinds that have not been answered.
  int rewinds_ = 0;
  // By the stages of one compile.
  std::chrono::steady_clock::duration time_spent_{};
  bool ended_ = false;
  bool killed_ = false;
  uint64_t peak_memory_ = 0;
};

}  // namespace cubind
