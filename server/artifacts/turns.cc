#include "server/artifacts/turns.h"

namespace cubind {

absl::StatusOr<Turns::Held> Turns::TakeOrWait(const Digest& key,
                                              const std::function<absl::Status()>& tick) {
  TurnPtr turn;
  {
    MutexLock lock(mutex_);
    TurnPtr& current = turns_[key];
    if (current == nullptr || Clock::now() >= current->lapses) {
      current = turn = std::make_shared<Turn>();
      turn->lapses = Clock::now() + longest_;
      return Held(turn.get(), [this, key, turn](const void*) { End(key, turn); });
    }
    turn = current;
  }
  while (true) {
    CUBIND_RETURN_IF_ERROR(tick());
    MutexLock lock(mutex_);
    if (IsCurrent(key, turn)) turn->ended.wait_for(mutex_, std::chrono::milliseconds(100));
    if (!IsCurrent(key, turn) || Clock::now() >= turn->lapses) return nullptr;
  }
}

bool Turns::IsCurrent(const Digest& key, const TurnPtr& turn) const {
  const auto current = turns_.find(key);
  return current != turns_.end() && current->second == turn;
}

void Turns::End(const Digest& key, const TurnPtr& turn) {
  MutexLock lock(mutex_);
  if (IsCurrent(key, turn)) turns_.erase(key);
  turn->ended.notify_all();
}

}  // namespace cubind
