#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "common/base/mutex.h"

namespace cubind {

// Immutable values, kept to a budget of bytes by dropping the least recently used. Thread-safe.
// A value lives on for as long as a caller holds it.
template <typename Key, typename Value>
class LruCache {
 public:
  using Pointer = std::shared_ptr<const Value>;

  explicit LruCache(uint64_t budget) : budget_(budget) {}

  // Null if absent.
  Pointer Get(const Key& key) {
    MutexLock lock(mutex_);
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    order_.splice(order_.begin(), order_, found->second);
    return found->second->value;
  }

  // Replaces any earlier value. One that is larger than the whole budget is not kept.
  void Put(const Key& key, Pointer value, uint64_t bytes) {
    bytes += kBookkeepingBytes;
    MutexLock lock(mutex_);
    Drop(key);
    if (bytes > budget_) return;
    while (used_ + bytes > budget_) Drop(order_.back().key);
    order_.push_front({key, std::move(value), bytes});
    index_.emplace(key, order_.begin());
    used_ += bytes;
  }

  void Remove(const Key& key) {
    MutexLock lock(mutex_);
    Drop(key);
  }

  void Clear() {
    MutexLock lock(mutex_);
    index_.clear();
    order_.clear();
    used_ = 0;
  }

  uint64_t bytes() const {
    MutexLock lock(mutex_);
    return used_;
  }

 private:
  static constexpr uint64_t kBookkeepingBytes = 200;
  struct Item {
    Key key;
    Pointer value;
    uint64_t bytes;
  };

  void Drop(const Key& key) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const auto found = index_.find(key);
    if (found == index_.end()) return;
    const auto item = found->second;
    used_ -= item->bytes;
    index_.erase(found);
    order_.erase(item);
  }

  const uint64_t budget_;
  mutable Mutex mutex_;
  uint64_t used_ ABSL_GUARDED_BY(mutex_) = 0;
  std::list<Item> order_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<Key, typename std::list<Item>::iterator> index_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
