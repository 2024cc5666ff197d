// What this process may use, as its cgroups (version 1 or 2) and the machine allow.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace cubind {

class Resources {
 public:
  // `root` is prefixed to /proc and /sys.
  explicit Resources(std::string root = "");

  // The least of the CPU affinity and the CPU quotas, rounded up.
  int UsableCores() const;
  // The least of the cgroups' memory limits, if any has one.
  std::optional<uint64_t> MemoryLimit() const;
  // Memory that can be had now without swapping or an OOM kill. Cached files count as free. Where
  // the kernel would kill the whole cgroup, as under Kubernetes, a reserve does not count.
  uint64_t FreeMemory() const;
  // Whether that reserve is all that is left.
  bool NearGroupKill() const { return killed_as_group_ && FreeInCgroups() == 0; }
  // How many processes the kernel has killed for lack of memory.
  uint64_t OomKills() const;
  // A process's resident memory, files that it maps aside. 0 if it is gone.
  uint64_t PrivateMemory(pid_t pid) const;
  // The same, summed over a process group.
  uint64_t GroupMemory(pid_t group) const;

 private:
  uint64_t FreeInCgroups() const;

  std::string root_;
  // This process's cgroups and all above them.
  std::vector<std::string> cgroups_;
  bool killed_as_group_ = false;
};

}  // namespace cubind
