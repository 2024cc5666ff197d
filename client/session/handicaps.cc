#include "client/session/handicaps.h"

#include <sched.h>
#include <sys/resource.h>

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/base/files.h"

namespace cubind {
namespace {

std::string LineIn(const std::string& path) {
  return std::string(absl::StripAsciiWhitespace(ReadFile(path).value_or("")));
}

// Empty if the cpuset has every CPU.
std::string CpusOfCpuset() {
  const std::string cgroup = LineIn("/proc/self/cpuset");
  std::string cpus = LineIn(absl::StrCat("/sys/fs/cgroup", cgroup, "/cpuset.cpus.effective"));
  if (cpus.empty())
    cpus = LineIn(absl::StrCat("/sys/fs/cgroup/cpuset", cgroup, "/cpuset.effective_cpus"));
  // A container's own cpuset binds all who share its daemon.
  return cgroup == "/" || cpus == LineIn("/sys/devices/system/cpu/online") ? "" : cpus;
}

}  // namespace

std::string DescribeHandicaps() {
  std::string handicaps;
  if (const int nice = getpriority(PRIO_PROCESS, 0); nice > 0)
    absl::StrAppend(&handicaps, "nice ", nice, "\n");
  if ((sched_getscheduler(0) & ~SCHED_RESET_ON_FORK) == SCHED_IDLE) handicaps += "idle\n";
  for (const auto& [resource, enough] : {std::pair(RLIMIT_AS, RLIM_INFINITY),
                                         {RLIMIT_DATA, RLIM_INFINITY},
                                         {RLIMIT_CPU, RLIM_INFINITY},
                                         {RLIMIT_FSIZE, RLIM_INFINITY},
                                         {RLIMIT_STACK, rlim_t{8} << 20},
                                         {RLIMIT_NOFILE, 4096},
                                         {RLIMIT_NPROC, 4096}}) {
    if (rlimit limit{}; getrlimit(resource, &limit) == 0 && limit.rlim_max < enough)
      absl::StrAppend(&handicaps, "limit ", static_cast<int>(resource), " ", limit.rlim_max, "\n");
  }
  if (const std::string cpus = CpusOfCpuset(); !cpus.empty())
    absl::StrAppend(&handicaps, "cpus ", cpus, "\n");
  return handicaps;
}

}  // namespace cubind
