#pragma once

#include <deque>
#include <set>
#include <thread>
#include <vector>

#include "server/store/remote/leases.h"
#include "server/store/remote/shared_store.h"

namespace cubind {

// Writes results to one shared cache in the background. While the cache is down, they stay queued,
// up to a budget of memory. Thread-safe.
class WriteQueue {
 public:
  WriteQueue(CircuitBreaker& breaker, SharedStore& store, uint64_t budget);
  // Drops what is still queued.
  ~WriteQueue();

  // Never blocks. `lease` is held until the result is written or given up.
  void Add(SharedResult result, LeasePtr lease);

  // Waits for the results that are already queued, until `until` or until the cache goes down.
  // Returns how many of them are not yet written.
  uint64_t Flush(Deadline::Clock::time_point until);

  void AddTo(v1::SharedCacheStats& stats) const;

 private:
  struct Item {
    SharedResult result;
    LeasePtr lease;
    uint64_t bytes = 0;
    uint64_t serial = 0;
    int failures = 0;
  };

  void Work(const std::stop_token& stop);

  CircuitBreaker& breaker_;
  SharedStore& store_;
  const uint64_t budget_;

  mutable Mutex mutex_;
  CondVar wake_;
  CondVar finished_;
  std::deque<Item> queue_ ABSL_GUARDED_BY(mutex_);
  // The serial numbers of the items that are queued or being written.
  std::set<uint64_t> serials_ ABSL_GUARDED_BY(mutex_);
  uint64_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t last_serial_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t dropped_ ABSL_GUARDED_BY(mutex_) = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace cubind
