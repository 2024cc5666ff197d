#pragma once

#include <chrono>
#include <map>
#include <utility>

#include "common/base/mutex.h"
#include "common/files/resources.h"

namespace cubind {

// When a cgroup runs out of memory, the kernel usually kills one worker. Where it would kill all of
// the cgroup's processes instead, this picks the largest compile to end just before. Thread-safe.
class MemoryGuard {
 public:
  explicit MemoryGuard(Resources resources = Resources()) : resources_(std::move(resources)) {}

  // Each running compile asks this at each tick, and gives the memory that it uses.
  bool MustEnd(pid_t worker, uint64_t bytes);

 private:
  struct Report {
    uint64_t bytes;
    std::chrono::steady_clock::time_point time;
  };

  const Resources resources_;
  Mutex mutex_;
  std::map<pid_t, Report> reports_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
