#pragma once

#include <string>
#include <vector>

#include "common/plan/key.h"
#include "server/compile/explain/recipe_book.h"
#include "server/store/disk_store.h"
#include "server/store/memory_store.h"

namespace cubind {

// What each tenant but the owner may keep, and how many of them there may be.
struct TenantBudgets {
  // Holds one cache folder for each, named by the digest of the tenant's name.
  std::string folder;
  uint64_t disk_bytes = 0;
  uint64_t memory_bytes = 0;
  uint64_t most_tenants = 0;

  std::string FolderOf(const Tenant& tenant) const;
  // Removes the folders that have gone longest without a daemon, until `tenant`'s is within
  // `most_tenants`. Those in `in_use` stay.
  void MakeRoomFor(const Tenant& tenant, const std::vector<std::string>& in_use) const;
};

// One tenant's own memory and folder, so that no other can evict its entries.
struct TenantStores {
  TenantStores(const TenantBudgets& budgets, const Tenant& tenant)
      : memory(budgets.memory_bytes),
        disk(budgets.FolderOf(tenant),
             budgets.disk_bytes - RecipeBook::BudgetWithin(budgets.disk_bytes)),
        recipes(budgets.FolderOf(tenant), RecipeBook::BudgetWithin(budgets.disk_bytes), {}) {}

  MemoryStore memory;
  DiskStore disk;
  RecipeBook recipes;
};

}  // namespace cubind
