#include "server/worker/memory_guard.h"

#include <algorithm>

#include "server/worker/pipe.h"

namespace cubind {

bool MemoryGuard::MustEnd(pid_t worker, uint64_t bytes) {
  // A report counts for a few ticks. That gives a worker that was ended the time to free its
  // memory, and one that is waiting for its client does not shield the others for long.
  constexpr auto kReportLifetime = 4 * kTickInterval;
  const auto now = std::chrono::steady_clock::now();
  {
    MutexLock lock(mutex_);
    std::erase_if(reports_,
                  [&](const auto& report) { return now - report.second.time > kReportLifetime; });
    reports_[worker] = {bytes, now};
    if (std::ranges::any_of(reports_,
                            [&](const auto& other) { return other.second.bytes > bytes; })) {
      return false;
    }
  }
  return resources_.NearGroupKill();
}

}  // namespace cubind
