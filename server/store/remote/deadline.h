#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>

#include "common/base/status.h"

namespace cubind {

// When one operation on a shared cache is given up. Bytes that move push it back, so a large record
// may take long, but neither silence nor a trickle can. One thread moves it; any may read it.
class Deadline {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Deadline(std::chrono::milliseconds timeout)
      : timeout_(timeout), when_(Clock::now() + timeout) {}

  // Each byte earns a microsecond: the slowest transfer that succeeds runs at 1 MB/s.
  void Moved(uint64_t bytes) {
    when_ = std::min(when() + std::chrono::microseconds(bytes), Clock::now() + timeout_);
  }
  // For the few steps that open a connection, each of which is a round trip of its own.
  void Restart() { when_ = Clock::now() + timeout_; }

  Clock::time_point when() const { return when_; }
  bool passed() const { return Clock::now() >= when(); }
  int MillisecondsLeft() const {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(when() - Clock::now());
    return static_cast<int>(std::clamp<int64_t>(left.count(), 0, INT32_MAX));
  }
  absl::Status Error() const { return Timeout("no answer within ", timeout_.count(), " ms"); }

 private:
  const std::chrono::milliseconds timeout_;
  std::atomic<Clock::time_point> when_;
};

}  // namespace cubind
