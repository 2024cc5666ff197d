#include "engines/nvrtc/prefix/parses.h"

namespace cubind {

Parses::Turn Parses::FindOrClaim(const std::vector<Digest>& wanted,
                                 const std::vector<Digest>& own) {
  MutexLock lock(mutex_);
  absl::erase_if(under_way_, [](const auto& item) { return item.second.expired(); });
  Turn turn;
  for (size_t index = wanted.size(); index-- > 0;) {
    const auto found = under_way_.find(wanted[index]);
    if (found == under_way_.end() || shunned_.contains(wanted[index])) continue;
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

void Parses::Shun(const Digest& prefix) {
  constexpr size_t kMostShunned = 4096;
  MutexLock lock(mutex_);
  if (shunned_.size() >= kMostShunned) shunned_.clear();
  shunned_.insert(prefix);
}

}  // namespace cubind
