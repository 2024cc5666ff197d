#pragma once

#include <chrono>
#include <list>
#include <vector>

#include "cubind/v1/compiler.pb.h"
#include "engines/nvrtc/shortcuts/warm_state.h"

namespace cubind {

// Every tenant's warm states, within one budget. Thread-safe.
//
// The tenant that holds the most loses a state first, and loses the one that has saved the least
// time for its size. Time saved counts half as much with each minute that passes.
class WarmStates {
 public:
  explicit WarmStates(uint64_t budget) : budget_(budget) {}

  // Whether a state of this size could be kept, in the budget and in the memory that is free.
  bool HasRoomFor(uint64_t bytes) const;

  // The most recently used first.
  std::vector<WarmStatePtr> OfFamily(const Digest& family) const;
  // Unless an equal one is here already.
  void Add(WarmStatePtr state);
  // Returns whether this is the state's first use.
  bool CountUse(const WarmStatePtr& state);
  void Drop(const WarmStatePtr& state);
  // Drops the states that have not been used for this long.
  void DropIdle(std::chrono::minutes idle);

  void Report(v1::StatsReply& stats) const;

 private:
  using Clock = std::chrono::steady_clock;
  struct Kept {
    WarmStatePtr state;
    // As of `last_use`.
    double seconds_saved = 0;
    Clock::time_point last_use = Clock::now();
    bool used = false;

    double SavedNow() const;
    uint64_t bytes() const { return state->facts().checkpoint->bytes; }
  };

  uint64_t TotalBytes() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::list<Kept>::iterator LeastUseful() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const uint64_t budget_;
  const Resources resources_;
  mutable Mutex mutex_;
  std::list<Kept> kept_ ABSL_GUARDED_BY(mutex_);
  uint64_t uses_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace cubind
