#include "server/compile/tenants.h"

namespace cubind {

Tenants::Home& Tenants::HomeOf(const Tenant& tenant) {
  return homes_.try_emplace(tenant.name, machine_.counters).first->second;
}

Counters& Tenants::CountersOf(const Tenant& tenant) {
  MutexLock lock(mutex_);
  return HomeOf(tenant).counters;
}

absl::StatusOr<Workspace*> Tenants::WorkspaceOf(const Tenant& tenant) {
  MutexLock lock(mutex_);
  Home& home = HomeOf(tenant);
  if (home.workspace != nullptr) return home.workspace.get();
  std::vector<Tier> tiers = tiers_;
  if (!tenant.name.empty()) {
    if (folders_.size() >= budgets_.most_tenants) {
      return LimitExceeded("the daemon already serves ", folders_.size(),
                           " tenants; its --max-tenants raises the limit");
    }
    budgets_.MakeRoomFor(tenant, folders_);
    folders_.push_back(budgets_.FolderOf(tenant));
    home.stores = std::make_unique<TenantStores>(budgets_, tenant);
    tiers = {{v1::CACHE_TIER_MEMORY, &home.stores->memory},
             {v1::CACHE_TIER_DISK, &home.stores->disk}};
  }
  const Machine own{.limits = machine_.limits,
                    .shared = machine_.shared,
                    .pool = machine_.pool,
                    .toolkits = machine_.toolkits,
                    .counters = home.counters,
                    .recipes = home.stores == nullptr ? machine_.recipes : home.stores->recipes,
                    .warm_states = machine_.warm_states,
                    .audit_every = machine_.audit_every};
  home.workspace = std::make_unique<Workspace>(own, toolkit_files_, std::move(tiers));
  return home.workspace.get();
}

void Tenants::AddUsage(const Tenant* tenant, v1::StatsReply& stats) const {
  MutexLock lock(mutex_);
  for (const auto& [name, home] : homes_) {
    if (home.stores == nullptr || (tenant != nullptr && tenant->name != name)) continue;
    stats.set_memory_cache_bytes(stats.memory_cache_bytes() + home.stores->memory.bytes());
    stats.set_disk_cache_bytes(stats.disk_cache_bytes() + home.stores->disk.bytes() +
                               home.stores->recipes.bytes());
    stats.set_evictions(stats.evictions() + home.stores->disk.evictions());
  }
}

void Tenants::ClearMemory() {
  MutexLock lock(mutex_);
  for (auto& [name, home] : homes_) {
    if (home.stores != nullptr) home.stores->memory.Clear();
  }
}

}  // namespace cubind
