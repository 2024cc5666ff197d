#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <set>
#include <thread>
#include <vector>

#include "server/store/remote/leases.h"
#include "server/store/remote/shared_store.h"

namespace cubind {

// Writes results to one shared cache in the background. While the cache is down or throttles
// writes, they stay queued, up to a budget of memory. Thread-safe.
class WriteQueue {
 public:
  WriteQueue(CircuitBreaker& breaker, SharedStore& store, uint64_t budget);
  // Drops what is still queued.
  ~WriteQueue();

  // Never blocks. `lease` is held until the result is written or given up.
  void Add(const SharedResult& result, LeasePtr lease);
  // As Add, for another write, which holds `bytes` of memory. It gives way to results.
  void AddOther(const Digest& key, uint64_t bytes, std::function<absl::Status()> write);

  // Waits until half of the budget is free, but not past `until` or while the cache is down.
  void AwaitRoom(Deadline::Clock::time_point until);

  // Waits for the results that are already queued, until `until` or until the cache goes down.
  // Returns how many of them are not yet written.
  uint64_t Flush(Deadline::Clock::time_point until);

  // Whether the server has asked to slow down since the last result was written.
  bool throttled() const;
  void AddTo(v1::SharedCacheStats& stats) const;

 private:
  struct Item {
    Digest key;
    std::function<absl::Status()> write;
    LeasePtr lease;
    uint64_t bytes = 0;
    uint64_t serial = 0;
    int failures = 0;
    int throttled = 0;
  };

  void Push(Item item, bool gives_way);
  void Work(const std::stop_token& stop);
  // Pauses the queue as the failure calls for. Returns false if the item is to be dropped.
  bool PrepareRetry(Item& item, const absl::Status& failure) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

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
  // No write starts before this.
  Deadline::Clock::time_point paused_until_ ABSL_GUARDED_BY(mutex_);
  // The last pause for throttling, or zero.
  std::chrono::milliseconds back_off_ ABSL_GUARDED_BY(mutex_){0};
  // Whether the last result was dropped because the server refused it.
  bool refusing_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::jthread> threads_;
};

}  // namespace cubind
