#pragma once

#include <chrono>
#include <functional>
#include <list>

#include "common/base/mutex.h"

namespace cubind {

// The requests in hand, and those among them that are waiting for their clients. Thread-safe.
class Activity {
  using Clock = std::chrono::steady_clock;
  struct Waiter {
    Clock::time_point since;
    std::function<void()> cancel;
  };

 public:
  // One request in hand. It is refused once the daemon is draining.
  class Work {
   public:
    explicit Work(Activity& activity);
    Work(const Work&) = delete;
    ~Work();
    bool accepted() const { return accepted_; }

   private:
    Activity& activity_;
    bool accepted_ = false;
  };

  // One blocking read or write. gRPC has no timeout for those, so CancelStalled stands in.
  class ClientWait {
   public:
    ClientWait(Activity& activity, std::function<void()> cancel);
    ClientWait(const ClientWait&) = delete;
    ~ClientWait();

   private:
    Activity& activity_;
    std::list<Waiter>::iterator waiter_;
  };

  void CancelStalled(Clock::duration limit);
  void StartDraining();
  bool busy() const;
  // Since the last request ended. Zero while one is in hand.
  Clock::duration IdleTime() const;

 private:
  mutable Mutex mutex_;
  size_t in_hand_ ABSL_GUARDED_BY(mutex_) = 0;
  bool draining_ ABSL_GUARDED_BY(mutex_) = false;
  Clock::time_point last_end_ ABSL_GUARDED_BY(mutex_) = Clock::now();
  std::list<Waiter> waiters_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
