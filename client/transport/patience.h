#pragma once

#include <chrono>

#include "client/transport/canceller.h"
#include "common/base/status.h"

namespace cubind {

// How long one call may wait. Every wait of the client goes through here.
class Patience {
 public:
  using Clock = std::chrono::steady_clock;

  // A `timeout` of zero means none. `canceller` may be null.
  Patience(std::chrono::milliseconds silence_limit, std::chrono::milliseconds timeout,
           const Canceller* canceller);

  // Waits until `fd` is ready for `events`, as poll names them. Fails as cancelled, timeout or,
  // after the silence limit, unavailable.
  absl::Status Await(int fd, short events);
  // Sleeps for `pause`. Fails as cancelled or timeout.
  absl::Status Pause(std::chrono::milliseconds pause) const;
  absl::Status Check() const;

  // Whether a wait has run into the silence limit. Trying again would only double the wait.
  bool met_silence() const { return met_silence_; }
  // For a turn to another daemon.
  void ForgetSilence() { met_silence_ = false; }

 private:
  absl::StatusOr<bool> Poll(int fd, short events, Clock::time_point until) const;

  const std::chrono::milliseconds silence_limit_;
  const std::chrono::milliseconds timeout_;
  const Clock::time_point deadline_;
  const Canceller* const canceller_;
  bool met_silence_ = false;
};

}  // namespace cubind
