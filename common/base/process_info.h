#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

namespace cubind {

struct ProcessInfo {
  pid_t parent = 0;
  // Clock ticks since boot. It tells apart two processes that had the same id.
  uint64_t start_ticks = 0;
};

// From /proc. Empty if the process has exited or cannot be seen.
std::optional<ProcessInfo> ReadProcessInfo(pid_t pid);

}  // namespace cubind
