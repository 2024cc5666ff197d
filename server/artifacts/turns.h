#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "absl/container/flat_hash_map.h"
#include "common/base/digest.h"
#include "common/base/mutex.h"
#include "common/base/status.h"

namespace cubind {

// Which client of this daemon is making each Artifact. Thread-safe.
class Turns {
 public:
  using Clock = std::chrono::steady_clock;
  // The turn lasts while any copy lives. It must not outlive its Turns.
  using Held = std::shared_ptr<const void>;

  // A turn lapses after `longest`, so that a frozen client does not hold up the others for good.
  explicit Turns(Clock::duration longest) : longest_(longest) {}

  // Takes the turn for `key` if it is free. Otherwise waits until that turn ends or lapses, and
  // returns null. `tick` is called often during the wait, and an error from it ends the wait.
  absl::StatusOr<Held> TakeOrWait(const Digest& key, const std::function<absl::Status()>& tick);

 private:
  struct Turn {
    Clock::time_point lapses;
    CondVar ended;
  };
  using TurnPtr = std::shared_ptr<Turn>;

  bool IsCurrent(const Digest& key, const TurnPtr& turn) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void End(const Digest& key, const TurnPtr& turn);

  const Clock::duration longest_;
  Mutex mutex_;
  absl::flat_hash_map<Digest, TurnPtr> turns_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
