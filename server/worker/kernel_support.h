// What this kernel offers to confine a worker with. A worker applies all that there is, or ends.
#pragma once

#include <string>
#include <vector>

namespace cubind {

// Landlock keeps signals inside the sandbox from this version on, which came with Linux 6.12.
inline constexpr int kLandlockVersionForSignals = 6;

struct KernelSupport {
  static KernelSupport Find();

  // One sentence for each layer that is missing, with what a worker can then do.
  std::vector<std::string> MissingLayers() const;

  bool seccomp = false;
  // 0 if there is no Landlock.
  int landlock_version = 0;
};

}  // namespace cubind
