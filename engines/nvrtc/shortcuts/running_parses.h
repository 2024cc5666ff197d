#pragma once

#include <future>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "common/base/digest.h"
#include "common/base/mutex.h"

namespace cubind {

// The prefixes that one tenant's workers are parsing now and mean to save. A request that needs one
// gets it sooner by waiting than by starting again. It steers, and never decides a result.
// Thread-safe.
class RunningParses {
 public:
  // The parse is under way for as long as this is held.
  using Claim = std::shared_ptr<const void>;
  struct Other {
    size_t index = 0;
    std::shared_future<void> ended;
  };
  struct Turn {
    std::optional<Other> other;
    std::vector<Claim> claims;
  };

  // The last of `wanted` that is under way, or else one Claim for each of `own`.
  Turn FindOrClaim(const std::vector<Digest>& wanted, const std::vector<Digest>& own);
  // A wait for this prefix brought no state, so nobody is to wait for it again.
  void StopWaitingFor(const Digest& prefix);

 private:
  struct Parse {
    // Its destructor makes the future ready.
    std::promise<void> alive;
    std::shared_future<void> ended = alive.get_future();
  };

  Mutex mutex_;
  absl::flat_hash_map<Digest, std::weak_ptr<const Parse>> under_way_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_set<Digest> not_worth_waiting_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
