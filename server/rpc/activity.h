#pragma once

#include <chrono>
#include <functional>
#include <list>

#include "common/base/mutex.h"

namespace cubind {

// Tracks the active requests, and which of them are waiting for their clients. Thread-safe.
class Activity {
  using Clock = std::chrono::steady_clock;
  struct Waiter {
    Clock::time_point since;
    std::function<void()> cancel;
  };

 public:
  // Counts one request as active while it lives. It is not accepted once the daemon is draining.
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

  // Marks one blocking read or write. gRPC has no timeout for those, so CancelStalled ends them.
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
  // The time since the last request ended. Zero while a request is active.
  Clock::duration IdleTime() const;

 private:
  mutable Mutex mutex_;
  size_t active_ ABSL_GUARDED_BY(mutex_) = 0;
  bool draining_ ABSL_GUARDED_BY(mutex_) = false;
  Clock::time_point last_end_ ABSL_GUARDED_BY(mutex_) = Clock::now();
  std::list<Waiter> waiters_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
