#include "server/rpc/activity.h"

namespace cubind {

Activity::Work::Work(Activity& activity) : activity_(activity) {
  MutexLock lock(activity_.mutex_);
  accepted_ = !activity_.draining_;
  if (accepted_) ++activity_.active_;
}

Activity::Work::~Work() {
  if (!accepted_) return;
  MutexLock lock(activity_.mutex_);
  --activity_.active_;
  activity_.last_end_ = Clock::now();
}

Activity::ClientWait::ClientWait(Activity& activity, std::function<void()> cancel)
    : activity_(activity) {
  MutexLock lock(activity_.mutex_);
  waiter_ = activity_.waiters_.insert(activity_.waiters_.end(), {Clock::now(), std::move(cancel)});
}

Activity::ClientWait::~ClientWait() {
  MutexLock lock(activity_.mutex_);
  activity_.waiters_.erase(waiter_);
}

void Activity::CancelStalled(Clock::duration limit) {
  MutexLock lock(mutex_);
  for (const Waiter& waiter : waiters_) {
    if (Clock::now() - waiter.since > limit) waiter.cancel();
  }
}

void Activity::StartDraining() {
  MutexLock lock(mutex_);
  draining_ = true;
}

bool Activity::busy() const {
  MutexLock lock(mutex_);
  return active_ > 0;
}

Activity::Clock::duration Activity::IdleTime() const {
  MutexLock lock(mutex_);
  return active_ > 0 ? Clock::duration::zero() : Clock::now() - last_end_;
}

}  // namespace cubind
