#include "server/rpc/token_table.h"

#include <spdlog/spdlog.h>

#include "common/base/tokens.h"

namespace cubind {

std::optional<std::string> TokenTable::TenantOf(absl::string_view token) {
  const Digest digest = Digest::Of(token);
  MutexLock lock(mutex_);
  Refresh();
  const auto found = tenants_.find(digest);
  if (found == tenants_.end()) return std::nullopt;
  return found->second;
}

void TokenTable::Refresh() {
  const std::optional<FileStamp> stamp = FileStamp::Of(path_);
  if (stamp && stamp == stamp_) return;
  const bool settled = stamp && stamp->Settled();
  const TokenList list = TokenList::Read(path_);
  stamp_ = settled && !list.tokens.empty() ? stamp : std::nullopt;
  tenants_.clear();
  for (const Token& token : list.tokens) tenants_[Digest::Of(token.secret)] = token.tenant;
  if (std::exchange(problem_, list.problem) != list.problem && !list.problem.ok()) {
    spdlog::warn("--tokens: {}; {} tokens are in force", std::string(list.problem.message()),
                 tenants_.size());
  }
}

}  // namespace cubind
