#include "server/worker/idle_turn.h"

#include <algorithm>

namespace cubind {

IdleTurn::~IdleTurn() {
  MutexLock lock(pool_.mutex_);
  pool_.busy_ -= pool_.idle_turns_.remove(this);
  pool_.Admit();
}

void IdleTurn::SetWaiters(std::shared_ptr<const std::atomic<int>> waiters) {
  MutexLock lock(pool_.mutex_);
  waiters_ = std::move(waiters);
}

bool IdleTurn::Wanted() const {
  MutexLock lock(pool_.mutex_);
  return HasWaiters();
}

std::unique_ptr<IdleTurn> WorkerPool::TakeIdleTurn(bool take_last) {
  MutexLock lock(mutex_);
  const size_t unwanted =
      std::ranges::count_if(idle_turns_, [](const IdleTurn* turn) { return !turn->HasWaiters(); });
  const size_t taken = std::max(busy_, unwanted + (take_last ? 0 : 1));
  if (!queue_.empty() || taken >= options_.max_workers || taken >= Capacity()) return nullptr;
  auto turn = std::make_unique<IdleTurn>(*this);
  idle_turns_.push_back(turn.get());
  ++busy_;
  return turn;
}

// The newest, which has the least work to lose.
bool WorkerPool::RevokeIdleTurn() {
  const auto newest = std::find_if(idle_turns_.rbegin(), idle_turns_.rend(),
                                   [](const IdleTurn* turn) { return !turn->HasWaiters(); });
  if (newest == idle_turns_.rend()) return false;
  (*newest)->revoked_ = true;
  idle_turns_.erase(std::next(newest).base());
  --busy_;
  return true;
}

}  // namespace cubind
