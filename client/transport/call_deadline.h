#pragma once

#include <sys/eventfd.h>

#include <atomic>
#include <chrono>

#include "common/base/net/connection.h"
#include "common/base/unique_fd.h"

namespace cubind {

// Ends any number of calls, present and future, from another thread or from a signal handler.
class Canceller {
 public:
  void Cancel() {
    cancelled_ = true;
    eventfd_write(event_.get(), 1);
  }
  bool cancelled() const { return cancelled_; }
  // Readable once cancelled. Negative if the process had no descriptor to spare.
  int fd() const { return event_.get(); }

 private:
  std::atomic<bool> cancelled_{false};
  const UniqueFd event_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
};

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
