#pragma once

#include <vector>

#include "common/base/mutex.h"

namespace cubind {

// Connections that wait for their next use. `Owner` is a unique_ptr. Thread-safe.
template <typename Owner>
class IdlePool {
 public:
  // The one used last, or null.
  Owner Take() {
    MutexLock lock(mutex_);
    if (idle_.empty()) return nullptr;
    Owner owner = std::move(idle_.back());
    idle_.pop_back();
    return owner;
  }

  void Give(Owner owner) {
    MutexLock lock(mutex_);
    if (idle_.size() < kMostIdle) idle_.push_back(std::move(owner));
  }

 private:
  // A thousand daemons must fit the 10,000 connections that Redis allows by default.
  static constexpr size_t kMostIdle = 8;

  Mutex mutex_;
  std::vector<Owner> idle_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
