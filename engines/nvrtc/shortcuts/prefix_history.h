#pragma once

#include <chrono>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "common/base/digest.h"
#include "common/base/mutex.h"

namespace cubind {

// What one tenant's recent requests have begun with, and so which prefixes are worth saving. It
// steers, and never decides a result. Thread-safe.
class PrefixHistory {
 public:
  // A pause at a prefix, as measured.
  struct Trial {
    // What starting from here would save, and what saving it would cost, once.
    std::chrono::duration<double> gain;
    std::chrono::duration<double> cost;
  };

  // Notes one more request, and returns whether a pause at the prefix is due.
  bool See(const Digest& prefix);
  // Whether to pause at a prefix that is new. Guesses that never pay are soon stopped.
  bool MayGuess(const Digest& prefix);
  void GuessPaid();

  // Whether to save now. If so, no other request is told to until more have come.
  bool WorthSaving(const Digest& prefix, const Trial& trial, bool guessed);
  // Counts a result that had to be compiled again. True once the prefix should be given up.
  bool Doubt(const Digest& prefix);

  // Whether a prefix was found to mention a name, where `key` stands for both.
  std::optional<bool> Mention(const Digest& key);
  void SetMention(const Digest& key, bool mentioned);

 private:
  struct Record {
    float seen = 0;
    // The history at which a pause is due.
    float due = 2;
    uint8_t doubts = 0;
    std::optional<bool> mentioned;
  };

  Record& RecordOf(const Digest& key) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  static constexpr double kMostGuesses = 4;
  Mutex mutex_;
  absl::flat_hash_map<Digest, Record> records_ ABSL_GUARDED_BY(mutex_);
  double guesses_ ABSL_GUARDED_BY(mutex_) = kMostGuesses;
};

}  // namespace cubind
