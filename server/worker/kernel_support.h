// What this kernel offers to confine a worker with. A worker applies all that there is, or ends.
#pragma once

#include <string>
#include <vector>

namespace cubind {

struct KernelSupport {
  static KernelSupport Find();

  // One sentence for each layer that is missing, with what a worker can then do.
  std::vector<std::string> MissingLayers() const;

  bool seccomp = false;
  // 0 if there is no Landlock.
  int landlock_version = 0;
};

}  // namespace cubind
