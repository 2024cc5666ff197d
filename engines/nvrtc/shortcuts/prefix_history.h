#pragma once

#include <chrono>
#include <future>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "common/base/digest.h"
#include "common/base/mutex.h"

namespace cubind {

// Counts how often each prefix starts one tenant's requests, to choose which prefixes to save. It
// affects only speed, never a result. Thread-safe.
class PrefixHistory {
 public:
  // The measurements from pausing a compile at a prefix.
  struct Trial {
    // The time that each start from this prefix would gain, and the time that saving it takes.
    std::chrono::duration<double> gain;
    std::chrono::duration<double> cost;
  };

  // Counts a request that has this prefix, and returns whether the compile should pause there.
  bool See(const Digest& prefix);
  // Whether to pause at a prefix on first sight. This spends a budget, which GuessPaid refills.
  bool MayGuess(const Digest& prefix);
  void GuessPaid();

  // Whether to save the prefix now. After a yes, it must be seen again before the next yes.
  bool WorthSaving(const Digest& prefix, const Trial& trial, bool guessed);
  // Counts a result that had to be compiled again. True once the prefix should be given up.
  bool Doubt(const Digest& prefix);

  // Whether a prefix mentions a macro's name, if known. `key` is a digest of the two.
  std::optional<bool> Mention(const Digest& key);
  void SetMention(const Digest& key, bool mentioned);

  // Notes a value of the macro or setting that `key` stands for. True once it has had two.
  bool Varies(const Digest& key, absl::string_view value);

 private:
  struct Record {
    float seen = 0;
    // A compile pauses at the prefix once `seen` reaches this.
    float due = 2;
    uint8_t doubts = 0;
    std::optional<bool> mentioned;
    bool varies = false;
    // A hash, which is never 0 once it is set.
    uint32_t first_value = 0;
  };

  Record& RecordOf(const Digest& key) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  static constexpr double kMostGuesses = 4;
  Mutex mutex_;
  absl::flat_hash_map<Digest, Record> records_ ABSL_GUARDED_BY(mutex_);
  double guesses_ ABSL_GUARDED_BY(mutex_) = kMostGuesses;
};

// The prefixes that one tenant's workers are parsing now and mean to save. A request that needs one
// waits for it, which is quicker than parsing it again. It affects only speed. Thread-safe.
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
  // Stops requests from waiting for this prefix, after one waited and got no warm state.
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
