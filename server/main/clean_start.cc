#include <fcntl.h>
#include <linux/mempolicy.h>
#include <pthread.h>
#include <sched.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "absl/strings/numbers.h"
#include "common/base/files.h"
#include "common/base/net/address.h"
#include "common/base/process.h"
#include "common/base/unique_fd.h"
#include "server/main/daemon.h"

namespace cubind {
namespace {

// The kernel leaves out the CPUs that the cpuset forbids.
void WidenAffinity() {
  cpu_set_t inherited;
  if (sched_getaffinity(0, sizeof inherited, &inherited) != 0) return;
  cpu_set_t cpus;
  std::memset(&cpus, 0xFF, sizeof cpus);
  // systemd runs on the CPUs that the operator has left for general use, with isolcpus or
  // CPUAffinity. A container's first process may be a pinned job, so it is no guide.
  if (access("/run/systemd/system", F_OK) == 0) sched_getaffinity(1, sizeof cpus, &cpus);
  CPU_OR(&cpus, &cpus, &inherited);
  sched_setaffinity(0, sizeof cpus, &cpus);

  // Without a cpuset, the affinity is all that keeps a Slurm job off the cores of other jobs.
  int allocated = 0;
  if (absl::SimpleAtoi(GetEnv("SLURM_CPUS_ON_NODE"), &allocated) &&
      sched_getaffinity(0, sizeof cpus, &cpus) == 0 && CPU_COUNT(&cpus) > allocated) {
    sched_setaffinity(0, sizeof inherited, &inherited);
  }
}

void ResetPriorities() {
  const sched_param ordinary{};
  if (sched_getscheduler(0) != SCHED_IDLE) sched_setscheduler(0, SCHED_OTHER, &ordinary);
  if (getpriority(PRIO_PROCESS, 0) < 0) setpriority(PRIO_PROCESS, 0, 0);
  // With no class, the I/O priority follows the nice value.
  constexpr int kIoPriorityOfProcess = 1;
  syscall(SYS_ioprio_set, kIoPriorityOfProcess, 0, 0);
  // The kernel refuses a score below one that a privileged process has set.
  const UniqueFd score(open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC));
  WriteAll(score.get(), "0");
}

void RaiseSoftLimits() {
  const auto raise_limit = [](auto resource, rlim_t wanted) {
    rlimit limit{};
    getrlimit(resource, &limit);
    limit.rlim_cur = std::clamp(wanted, limit.rlim_cur, limit.rlim_max);
    setrlimit(resource, &limit);
  };
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA, RLIMIT_CPU, RLIMIT_FSIZE, RLIMIT_NPROC})
    raise_limit(resource, RLIM_INFINITY);
  constexpr size_t kUsualStack = size_t{8} << 20;
  raise_limit(RLIMIT_STACK, kUsualStack);
  // glibc has already taken the size of threads' stacks from the inherited limit.
  pthread_attr_t threads;
  pthread_attr_init(&threads);
  pthread_attr_setstacksize(&threads, kUsualStack);
  pthread_setattr_default_np(&threads);
  pthread_attr_destroy(&threads);
}

// A Slurm job has a daemon of its own, which its TMPDIR outlasts.
void PreferSystemTemporaryFolder() {
  constexpr uint64_t kRoomForCompiles = uint64_t{1} << 30;
  struct statvfs disk {};
  if (GetEnv("SLURM_JOB_ID").empty() && access("/tmp", W_OK) == 0 && statvfs("/tmp", &disk) == 0 &&
      disk.f_bavail * disk.f_frsize >= kRoomForCompiles) {
    unsetenv("TMPDIR");  // NOLINT(concurrency-mt-unsafe): there is one thread.
  }
}

}  // namespace

void ShedInheritedSettings() {
  WidenAffinity();
  ResetPriorities();
  RaiseSoftLimits();
  PreferSystemTemporaryFolder();
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread.
  if (const std::string state = StateFolder(); !state.empty()) setenv("TMPDIR", state.c_str(), 1);
  syscall(SYS_set_mempolicy, MPOL_DEFAULT, nullptr, 0);
  prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0);
  personality(PER_LINUX);
  umask(022);
}

}  // namespace cubind
