#pragma once

#include <deque>
#include <set>
#include <thread>
#include <vector>

#include "server/store/remote/leases.h"
#include "server/store/remote/shared_store.h"

namespace cubind {

// Results on their way to one shared cache. While it is down they wait for it, up to a budget of
// memory. Thread-safe.
class WriteQueue {
 public:
  WriteQueue(Link& link, SharedStore& store, uint64_t budget);
  // Drops what is still queued.
  ~WriteQueue();

  // Never blocks. `lease` is held until the result is written or given up.
  void Add(SharedResult result, LeasePtr lease);

  // Waits for what was added before, until `until` or the cache goes down. Returns how much of that
  // is left.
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

  void Work();

  Link& link_;
  SharedStore& store_;
  const uint64_t budget_;

  mutable Mutex mutex_;
  CondVar wake_;
  CondVar finished_;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::deque<Item> queue_ ABSL_GUARDED_BY(mutex_);
  // Of the items that are queued or being written.
  std::set<uint64_t> serials_ ABSL_GUARDED_BY(mutex_);
  uint64_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t last_serial_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t dropped_ ABSL_GUARDED_BY(mutex_) = 0;
  std::vector<std::thread> threads_;
};

}  // namespace cubind
