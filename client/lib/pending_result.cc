#include <algorithm>
#include <tuple>
#include <utility>

#include "client/lib/pending_state.h"

namespace cubind {

PendingResult::PendingResult(std::unique_ptr<State> state) : state_(std::move(state)) {}
PendingResult::PendingResult(PendingResult&&) noexcept = default;

PendingResult& PendingResult::operator=(PendingResult&& other) noexcept {
  PendingResult taken(std::move(other));
  std::swap(state_, taken.state_);
  return *this;
}

PendingResult::~PendingResult() {
  if (state_ != nullptr && state_->Inherited()) std::ignore = state_.release();
}

void PendingResult::Cancel() {
  if (state_ != nullptr && !state_->Inherited()) state_->thread.request_stop();
}

bool PendingResult::WaitFor(std::chrono::milliseconds timeout) const {
  // Longer waits overflow the clock.
  constexpr std::chrono::milliseconds kForEver = std::chrono::years(100);
  return state_->Inherited() ||
         state_->result.wait_for(std::min(timeout, kForEver)) == std::future_status::ready;
}

const Result& PendingResult::Get() const {
  if (state_->Inherited() &&
      state_->result.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    Result orphan;
    orphan.error = {ErrorKind::kCancelled, "the compile belongs to the parent process; ask again"};
    static const Result* const kOrphan = new Result(std::move(orphan));
    return *kOrphan;
  }
  return state_->result.get();
}

}  // namespace cubind
