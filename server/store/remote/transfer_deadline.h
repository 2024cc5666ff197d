#pragma once

#include <poll.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>

#include "common/base/net/deadline.h"

namespace cubind {

// The deadline of one operation on a shared cache. Progress extends it, so a large record may take
// long, while a silent or very slow server times out. One thread extends it; any may read it.
class TransferDeadline final : public Deadline {
 public:
  explicit TransferDeadline(std::chrono::milliseconds timeout)
      : timeout_(timeout), when_(Clock::now() + timeout) {}

  // Each byte adds a microsecond: the slowest transfer that succeeds runs at 1 MB/s.
  void AddProgress(uint64_t bytes) override {
    when_ = std::min(when() + std::chrono::microseconds(bytes), Clock::now() + timeout_);
  }
  // Each round trip that opens a connection gets the whole timeout.
  absl::Status StartStep() override {
    when_ = Clock::now() + timeout_;
    return absl::OkStatus();
  }
  absl::Status Await(int fd, short events) override {
    pollfd watched{.fd = fd, .events = events};
    while (poll(&watched, 1, MillisecondsLeft()) <= 0) {
      if (passed()) return Error();
    }
    return absl::OkStatus();
  }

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
