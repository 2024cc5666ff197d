#include "server/compile/tenants.h"

namespace cubind {

Tenants::State& Tenants::StateOf(const Tenant& tenant) {
  return states_.try_emplace(tenant.name, services_.counters).first->second;
}

Counters& Tenants::CountersOf(const Tenant& tenant) {
  MutexLock lock(mutex_);
  return StateOf(tenant).counters;
}

absl::StatusOr<Workspace*> Tenants::WorkspaceOf(const Tenant& caller) {
  const Tenant tenant{.name = caller.name};
  MutexLock lock(mutex_);
  State& state = StateOf(tenant);
  if (state.workspace != nullptr) return state.workspace.get();
  if (tenant != Tenant()) {
    if (others_.size() >= services_.options.max_tenants) {
      return LimitExceeded("the daemon already serves ", others_.size(),
                           " tenants; its --max-tenants raises the limit");
    }
    MakeRoomForTenant(services_.options, tenant, others_);
    others_.push_back(tenant);
  }
  state.workspace = std::make_unique<Workspace>(services_, tenant, state.counters);
  return state.workspace.get();
}

void Tenants::AddUsage(const Tenant* tenant, v1::StatsReply& stats) const {
  MutexLock lock(mutex_);
  for (const auto& [name, state] : states_) {
    if (state.workspace != nullptr && (tenant == nullptr || tenant->name == name)) {
      state.workspace->stores().AddUsage(stats);
    }
  }
}

void Tenants::ClearMemory() {
  MutexLock lock(mutex_);
  for (auto& [name, state] : states_) {
    if (state.workspace != nullptr) state.workspace->stores().ClearMemory();
  }
}

}  // namespace cubind
