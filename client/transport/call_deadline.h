#pragma once

#include <chrono>

#include "client/transport/canceller.h"
#include "common/base/net/deadline.h"

namespace cubind {

// Ends the waits of one RPC: when the request's timeout passes, when the RPC is cancelled, or when
// the daemon has sent nothing for the silence limit. Every wait of the client goes through here.
class CallDeadline final : public Deadline {
 public:
  // A `timeout` of zero means none. `canceller` may be null.
  CallDeadline(std::chrono::milliseconds silence_limit, std::chrono::milliseconds timeout,
               const Canceller* canceller);

  // Each fails as cancelled or timeout. Await also fails as unavailable, at the silence limit.
  absl::Status Await(int fd, short events) override;
  absl::Status StartStep() override { return Check(); }
  absl::Status Pause(std::chrono::milliseconds pause) const override;
  absl::Status Check() const;

  // If so, trying the same daemon again would only double the wait.
  bool hit_silence_limit() const { return hit_silence_limit_; }
  void ResetSilence() { hit_silence_limit_ = false; }

 private:
  absl::StatusOr<bool> Poll(int fd, short events, Clock::time_point until) const;

  const std::chrono::milliseconds silence_limit_;
  const std::chrono::milliseconds timeout_;
  const Clock::time_point deadline_;
  const Canceller* const canceller_;
  bool hit_silence_limit_ = false;
};

}  // namespace cubind
