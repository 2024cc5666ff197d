// Runs NVRTC with the daemon's files. A job with `room` takes its source from the daemon in stages.
#include "engines/nvrtc/worker/interposer.h"
#include "engines/nvrtc/worker/probe.h"
#include "engines/nvrtc/worker/staged_source.h"
#include "server/worker/child/executor.h"

namespace cubind::engines::nvrtc {
namespace {

class RunningCompile {
 public:
  RunningCompile(const internal::ToWorker& job, DaemonPipe& daemon)
      : job_(job.job()),
        daemon_(daemon),
        source_(job_.room()),
        files_(
            job, [this](const std::string& path) { return daemon_.Ask(path); },
            job_.room() == 0 ? std::function<void()>() : [this] { Pause(); }) {}

  internal::JobResult Run(const Nvrtc& nvrtc) {
    if (job_.room() != 0) job_.mutable_inputs(0)->set_content(StagedSource::Blank(job_.room()));
    const Interposer interposer(files_);
    internal::JobResult result = nvrtc.Compile(job_);
    AddPaths(result);
    if (!files_.problem().ok()) {
      result.set_fault(internal::JobResult::FAULT_OPTION);
      result.mutable_entry()->set_log(std::string(files_.problem().message()));
    }
    return result;
  }

 private:
  void AddPaths(internal::JobResult& result) const {
    result.mutable_paths()->Add(files_.paths().begin(), files_.paths().end());
  }

  void Pause() {
    internal::FromWorker paused;
    paused.mutable_result()->set_paused_bytes(daemon_.SavedBytes());
    AddPaths(*paused.mutable_result());
    stage_ = daemon_.NextJob(std::move(paused));
    // The compiler is on the stack, so no other message can be served.
    if (!stage_.has_resume()) _exit(1);
    files_.Rebind(stage_);
    // If this fails, the compile fails with a message that gives the staging away.
    source_.Write(stage_.resume().text(), stage_.resume().last());
  }

  internal::Job job_;
  DaemonPipe& daemon_;
  StagedSource source_;
  VirtualFiles files_;
  internal::ToWorker stage_;
};

class NvrtcExecutor final : public Executor {
 public:
  explicit NvrtcExecutor(const Nvrtc& nvrtc) : nvrtc_(nvrtc) {}

  absl::StatusOr<internal::JobResult> Run(const internal::ToWorker& message,
                                          DaemonPipe& daemon) override {
    return RunningCompile(message, daemon).Run(nvrtc_);
  }
  internal::Hello Probe() override { return ProbeNvrtc(nvrtc_); }
  bool Rewinds() const override { return true; }

 private:
  const Nvrtc nvrtc_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Executor>> Load(const std::vector<std::string>& files,
                                               SandboxPolicy& /*policy*/) {
  CUBIND_ASSIGN_OR_RETURN(const Nvrtc nvrtc, Nvrtc::Load(files));
  return std::make_unique<NvrtcExecutor>(nvrtc);
}

}  // namespace cubind::engines::nvrtc
