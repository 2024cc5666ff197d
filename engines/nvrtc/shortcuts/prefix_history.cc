#include "engines/nvrtc/shortcuts/prefix_history.h"

#include <algorithm>
#include <limits>

#include "absl/hash/hash.h"

namespace cubind {
namespace {

constexpr float kNever = std::numeric_limits<float>::infinity();

}  // namespace

PrefixHistory::Record& PrefixHistory::RecordOf(const Digest& key) {
  constexpr size_t kMostRecords = 28'000;
  if (records_.size() >= kMostRecords) records_.clear();
  return records_[key];
}

bool PrefixHistory::See(const Digest& prefix) {
  MutexLock lock(mutex_);
  Record& record = RecordOf(prefix);
  return ++record.seen >= record.due;
}

bool PrefixHistory::MayGuess(const Digest& prefix) {
  // Even a pause that saves nothing costs milliseconds. The budget regains one guess in 64 calls.
  constexpr double kPause = 0.25;
  MutexLock lock(mutex_);
  if (RecordOf(prefix).seen > 1) return false;
  guesses_ = std::min(guesses_ + 1.0 / 64, kMostGuesses);
  if (guesses_ < 1) return false;
  guesses_ -= kPause;
  return true;
}

void PrefixHistory::GuessPaid() {
  MutexLock lock(mutex_);
  guesses_ = std::min(guesses_ + 2, kMostGuesses);
}

bool PrefixHistory::WorthSaving(const Digest& prefix, const Trial& trial, bool guessed) {
  // A guess may add at most this share to the request that makes it.
  constexpr double kGuessShare = 0.125;
  constexpr std::chrono::milliseconds kLeastGain(2);
  MutexLock lock(mutex_);
  Record& record = RecordOf(prefix);
  if (trial.gain < kLeastGain) {
    record.due = 8 * record.seen;
    return false;
  }
  // Save once the time already lost on this prefix has come to the cost of saving it.
  const auto repaid = static_cast<float>(1 + trial.cost / trial.gain);
  const bool first = guessed && record.due <= 2 && trial.cost <= kGuessShare * trial.gain;
  if (!first && record.seen < std::max(record.due, repaid)) {
    record.due = std::max(record.due, repaid);
    return false;
  }
  if (first) guesses_ -= 1;
  // If the state is evicted or a header changes, the prefix must be seen this often again.
  record.due = std::max(record.seen + repaid, 2.5F);
  return true;
}

bool PrefixHistory::Doubt(const Digest& prefix) {
  constexpr int kMostDoubts = 3;
  MutexLock lock(mutex_);
  Record& record = RecordOf(prefix);
  if (record.doubts < kMostDoubts) ++record.doubts;
  if (record.doubts == kMostDoubts) record.due = kNever;
  return record.doubts == kMostDoubts;
}

bool PrefixHistory::Varies(const Digest& key, absl::string_view value) {
  const auto hash = static_cast<uint32_t>(absl::Hash<absl::string_view>()(value)) | 1U;
  MutexLock lock(mutex_);
  Record& record = RecordOf(key);
  if (record.first_value == 0) record.first_value = hash;
  record.varies |= record.first_value != hash;
  return record.varies;
}

std::optional<bool> PrefixHistory::Mention(const Digest& key) {
  MutexLock lock(mutex_);
  return RecordOf(key).mentioned;
}

void PrefixHistory::SetMention(const Digest& key, bool mentioned) {
  MutexLock lock(mutex_);
  RecordOf(key).mentioned = mentioned;
}

RunningParses::Turn RunningParses::FindOrClaim(const std::vector<Digest>& wanted,
                                               const std::vector<Digest>& own) {
  MutexLock lock(mutex_);
  absl::erase_if(under_way_, [](const auto& item) { return item.second.expired(); });
  Turn turn;
  for (size_t index = wanted.size(); index-- > 0;) {
    const auto found = under_way_.find(wanted[index]);
    if (found == under_way_.end() || not_worth_waiting_.contains(wanted[index])) continue;
    if (const std::shared_ptr<const Parse> parse = found->second.lock()) {
      turn.other = Other{index, parse->ended};
      return turn;
    }
  }
  for (const Digest& prefix : own) {
    const auto parse = std::make_shared<const Parse>();
    under_way_.try_emplace(prefix, parse);
    turn.claims.push_back(parse);
  }
  return turn;
}

void RunningParses::StopWaitingFor(const Digest& prefix) {
  constexpr size_t kMostRemembered = 4096;
  MutexLock lock(mutex_);
  if (not_worth_waiting_.size() >= kMostRemembered) not_worth_waiting_.clear();
  not_worth_waiting_.insert(prefix);
}

}  // namespace cubind
