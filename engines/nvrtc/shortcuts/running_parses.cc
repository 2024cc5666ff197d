#include "engines/nvrtc/shortcuts/running_parses.h"

namespace cubind {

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
