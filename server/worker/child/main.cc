// cubind-worker NVRTC BUILTINS NVJITLINK PACKER. Only the daemon starts it; see pipe.h.
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "common/base/files.h"
#include "server/worker/child/job_loop.h"
#include "common/base/descriptors.h"

namespace {

// PR_SET_PDEATHSIG would fire when the daemon's thread that started this process ends.
bool DieWithDaemon() {
  const int fd = cubind::kWorkerLifelineFd;
  return fcntl(fd, F_SETOWN, -getpid()) == 0 && fcntl(fd, F_SETSIG, SIGKILL) == 0 &&
         fcntl(fd, F_SETFL, O_ASYNC) == 0;
}

void BeExpendable() {
  // Workers often share a cgroup with a training job, which must not be the one that is killed.
  const cubind::UniqueFd score(open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC));
  cubind::WriteAll(score.get(), "1000");
  // Under `ulimit -f`, a warm state that cannot be written is no reason to end.
  std::signal(SIGXFSZ, SIG_IGN);
  const rlimit no_core_dumps{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_dumps);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5 || !DieWithDaemon()) {
    std::fputs("cubind-worker is started by cubind, and is of no use alone\n", stderr);
    return 2;
  }
  // Whatever the daemon inherited or opened without O_CLOEXEC.
  cubind::CloseDescriptorsAbove(cubind::kWorkerLifelineFd);
  BeExpendable();
  cubind::Pipe pipe{cubind::UniqueFd(cubind::kWorkerPipeFd)};
  const cubind::ToolkitFiles toolkit{
      .nvrtc = argv[1], .builtins = argv[2], .nvjitlink = argv[3], .packer = argv[4]};
  const auto serve = toolkit.nvrtc.empty() ? cubind::ServeOnePack : cubind::ServeJobs;
  // NVRTC's exit handlers have nothing to save.
  _exit(serve(toolkit, pipe).ok() ? 0 : 1);
}
