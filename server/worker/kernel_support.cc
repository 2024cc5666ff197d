#include "server/worker/kernel_support.h"

#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "server/worker/landlock.h"

namespace cubind {

KernelSupport KernelSupport::Find() {
  const auto version =
      static_cast<int>(syscall(landlock::kCreateRuleset, nullptr, 0, landlock::kAskForVersion));
  // A kernel that has filters gets as far as reading this one.
  const bool seccomp = prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, nullptr) != 0 && errno == EFAULT;
  return {.seccomp = seccomp, .landlock_version = std::max(version, 0)};
}

std::vector<std::string> KernelSupport::MissingLayers() const {
  std::vector<std::string> missing;
  if (!seccomp) {
    missing.emplace_back(
        "seccomp is not available, so a source that takes over the compiler could use the network");
  }
  if (landlock_version == 0) {
    missing.emplace_back(
        "Landlock is not available (it needs Linux 5.13, and 'landlock' in the kernel's lsm= "
        "list), so a source that takes over the compiler could read this user's files");
  }
  return missing;
}

}  // namespace cubind
