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

// From /proc. Empty if the process cannot be seen, or is a zombie and that is not allowed. One
// whose main thread has ended shows as a zombie while its other threads run.
std::optional<ProcessInfo> ReadProcessInfo(pid_t pid, bool allow_zombie = false);

}  // namespace cubind
