#include "client/transport/call_deadline.h"

#include <poll.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace cubind {
namespace {

using std::chrono::milliseconds;

// The client waits a little past the timeout, because the daemon's own timeout error says more.
constexpr milliseconds kDeadlineGrace(100);
// Keeps sums of durations from overflowing, and a wait within what poll takes.
constexpr milliseconds kLongestWait = std::chrono::days(20);

}  // namespace

CallDeadline::CallDeadline(milliseconds silence_limit, milliseconds timeout,
                           const Canceller* canceller)
    : silence_limit_(silence_limit.count() > 0 ? std::min(silence_limit, kLongestWait)
                                               : kLongestWait),
      timeout_(timeout),
      deadline_(timeout.count() > 0 ? Clock::now() + timeout + kDeadlineGrace
                                    : Clock::time_point::max()),
      canceller_(canceller) {}

absl::Status CallDeadline::Check() const {
  if (canceller_ != nullptr && canceller_->cancelled()) {
    return Cancelled("the request was cancelled");
  }
  if (timeout_.count() > 0 && Clock::now() >= deadline_) {
    return Timeout("there was no result within the request's timeout of ", timeout_.count(),
                   " ms; allow more time, or compile it ahead with `cubin warm`");
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> CallDeadline::Poll(int fd, short events, Clock::time_point until) const {
  std::array<pollfd, 2> watched = {
      pollfd{.fd = fd, .events = events},
      pollfd{.fd = canceller_ == nullptr ? -1 : canceller_->fd(), .events = POLLIN}};
  while (true) {
    CUBIND_RETURN_IF_ERROR(Check());
    const auto left = std::chrono::ceil<milliseconds>(std::min(until, deadline_) - Clock::now());
    const int ready =
        poll(watched.data(), watched.size(), static_cast<int>(std::max<int64_t>(left.count(), 0)));
    if (ready < 0 && errno != EINTR) return Unavailable("cannot wait: ", ErrnoText());
    if (ready > 0 && watched[1].revents == 0) return true;
    if (ready == 0 && until < deadline_) return false;
  }
}

absl::Status CallDeadline::Await(int fd, short events) {
  CUBIND_ASSIGN_OR_RETURN(const bool ready, Poll(fd, events, Clock::now() + silence_limit_));
  if (ready) return absl::OkStatus();
  hit_silence_limit_ = true;
  return Unavailable("it has been silent for ", silence_limit_.count(), " ms");
}

absl::Status CallDeadline::Pause(milliseconds pause) const {
  return Poll(-1, 0, Clock::now() + pause).status();
}

}  // namespace cubind
