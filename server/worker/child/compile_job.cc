#include "server/worker/child/compile_job.h"

#include "server/worker/child/interposer.h"
#include "server/worker/child/staged_source.h"

namespace cubind {
namespace {

class RunningCompile {
 public:
  RunningCompile(const v1::Job& job, Daemon& daemon)
      : job_(job.compile()),
        daemon_(daemon),
        source_(job_.room()),
        files_(
            job, [this](const std::string& path) { return daemon_.Ask(path); },
            job_.room() == 0 ? std::function<void()>() : [this] { Pause(); }) {}

  v1::JobResult Run(const Nvrtc& nvrtc) {
    if (job_.room() != 0) job_.set_source(StagedSource::Blank(job_.room()));
    const Interposer interposer(files_);
    v1::JobResult result = nvrtc.Compile(job_);
    AddPaths(result);
    if (!files_.problem().ok()) {
      result.set_fault(v1::JobResult::FAULT_OPTION);
      result.mutable_entry()->set_log(std::string(files_.problem().message()));
    }
    return result;
  }

 private:
  void AddPaths(v1::JobResult& result) const {
    result.mutable_paths()->Add(files_.paths().begin(), files_.paths().end());
  }

  void Pause() {
    v1::FromWorker paused;
    paused.mutable_result()->set_paused_bytes(daemon_.SavedBytes());
    AddPaths(*paused.mutable_result());
    stage_ = daemon_.NextJob(std::move(paused));
    files_.Rebind(stage_);
    // If this fails, the compile fails with a message that gives the staging away.
    source_.Write(stage_.resume().text(), stage_.resume().last());
  }

  v1::CompileJob job_;
  Daemon& daemon_;
  StagedSource source_;
  VirtualFiles files_;
  v1::Job stage_;
};

}  // namespace

v1::JobResult RunCompile(const Nvrtc& nvrtc, const v1::Job& job, Daemon& daemon) {
  return RunningCompile(job, daemon).Run(nvrtc);
}

}  // namespace cubind
