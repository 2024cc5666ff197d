#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "server/compile/tenant_stores.h"
#include "server/compile/workspace.h"

namespace cubind {

// Each tenant's Workspace and Counters, made on first use and kept for good. Thread-safe.
class Tenants {
 public:
  // `tiers` and the Machine's recipes are the owner's. Every other tenant has stores of its own.
  Tenants(const Machine& machine, std::vector<Tier> tiers, TenantBudgets budgets)
      : machine_(machine), tiers_(std::move(tiers)), budgets_(std::move(budgets)) {}

  // Fails if there are too many tenants.
  absl::StatusOr<Workspace*> WorkspaceOf(const Tenant& tenant);
  // They also count into the Machine's.
  Counters& CountersOf(const Tenant& tenant);

  // Adds what the stores of one tenant hold, or of all. The owner's are not among them.
  void AddUsage(const Tenant* tenant, v1::StatsReply& stats) const;
  void ClearMemory();

 private:
  struct Home {
    explicit Home(Counters& total) : counters(&total) {}
    Counters counters;
    std::unique_ptr<TenantStores> stores;
    std::unique_ptr<Workspace> workspace;
  };

  Home& HomeOf(const Tenant& tenant) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Machine machine_;
  const std::vector<Tier> tiers_;
  const TenantBudgets budgets_;
  FileIndex toolkit_files_;
  mutable Mutex mutex_;
  std::map<std::string, Home> homes_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::string> folders_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
