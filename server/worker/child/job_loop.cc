#include "server/worker/child/job_loop.h"

#include <chrono>

#include "engines/nvrtc/plan/nvrtc.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "server/worker/child/compile_job.h"
#include "server/worker/child/confinement.h"
#include "server/worker/child/linker.h"
#include "server/worker/child/packer.h"
#include "server/worker/child/probe.h"
#include "server/worker/worker.h"

namespace cubind {
namespace {

v1::JobResult ResultOf(absl::StatusOr<v1::Entry> entry) {
  v1::JobResult result;
  if (entry.ok()) {
    *result.mutable_entry() = *std::move(entry);
  } else {
    result.set_fault(v1::JobResult::FAULT_INTERNAL);
    result.mutable_entry()->set_log(std::string(entry.status().message()));
  }
  return result;
}

}  // namespace

absl::Status ServeJobs(const ToolkitFiles& toolkit, Pipe& pipe) {
  const MemoryMap memory_map;
  absl::StatusOr<Nvrtc> nvrtc = Nvrtc::Load(toolkit.nvrtc, toolkit.builtins);
  if (const absl::Status confined = Confine(toolkit); !confined.ok()) nvrtc = confined;
  v1::FromWorker message;
  if (!nvrtc.ok()) {
    message.mutable_hello()->set_problem(EscapeInvalidUtf8(nvrtc.status().message()));
    return pipe.Send(message);
  }

  // Before NVRTC has run, so that each job finds it as in a fresh process, with a compact heap.
  Daemon daemon(pipe, memory_map);
  message.mutable_hello();
  daemon.MarkStart(message);
  if (message.has_hello() && !GetEnv(kProbeVariable).empty()) {
    message.mutable_hello()->MergeFrom(Probe(*nvrtc));
    if (daemon.LayoutChanged()) message.mutable_hello()->clear_layout();
  }
  while (true) {
    const v1::Job job = daemon.NextJob(message);
    const auto start = std::chrono::steady_clock::now();
    *message.mutable_result() = job.has_link()   ? ResultOf(Link(toolkit.nvjitlink, job.link()))
                                : job.has_pack() ? ResultOf(Pack(toolkit.packer, job.pack()))
                                                 : RunCompile(*nvrtc, job, daemon);
    message.mutable_result()->mutable_entry()->set_compile_micros(
        (std::chrono::steady_clock::now() - start) / std::chrono::microseconds(1));
    message.mutable_result()->set_layout_changed(daemon.LayoutChanged());
  }
}

absl::Status ServeOnePack(const ToolkitFiles& toolkit, Pipe& pipe) {
  const absl::Status confined = Confine(toolkit);
  v1::FromWorker message;
  message.mutable_hello()->set_problem(std::string(confined.message()));
  CUBIND_RETURN_IF_ERROR(pipe.Send(message));
  CUBIND_RETURN_IF_ERROR(confined);
  v1::Job job;
  CUBIND_RETURN_IF_ERROR(pipe.Receive(job));
  *message.mutable_result() = ResultOf(Pack(toolkit.packer, job.pack()));
  return pipe.Send(message);
}

}  // namespace cubind
