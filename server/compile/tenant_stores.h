#pragma once

#include <deque>
#include <vector>

#include "common/plan/key.h"
#include "cubind/v1/compiler.pb.h"
#include "server/compile/explain/recipe_store.h"
#include "server/compile/options.h"
#include "server/store/disk_store.h"
#include "server/store/store.h"
#include "server/store/tiered_store.h"

namespace cubind {

// Claims the cache folder for the daemon. A folder that is refused is replaced by none, because a
// daemon that does not start could stop a job.
CompilerOptions WithClaimedCacheFolder(CompilerOptions options);

// One tenant's own memory and folder, so that no other can evict its entries. The owner has the
// cache folder itself and the read-only ones. Every other tenant has a folder inside it.
class TenantStores {
 public:
  TenantStores(const CompilerOptions& options, const Tenant& tenant);

  // From the fastest to the slowest.
  std::vector<Tier> Tiers();
  // For another tenant than the owner: the read-only caches that every user may read, behind a
  // memory of their own. They have the owner's Keys. Empty if there is none.
  std::vector<Tier> PublicTiers();
  RecipeStore& recipes() { return recipes_; }
  Store& sequences() { return sequences_; }
  void AddUsage(v1::StatsReply& stats) const;
  void ClearMemory() {
    memory_.Clear();
    public_memory_.Clear();
  }

 private:
  struct Budgets;
  explicit TenantStores(const Budgets& budgets);

  MemoryStore memory_;
  std::deque<ReadOnlyStore> read_only_;
  MemoryStore public_memory_;
  std::deque<PublicStore> public_;
  DiskStore disk_;
  RecipeStore recipes_;
  DiskStore sequences_;
};

// Removes the least recently used tenants' folders, until there is room for `tenant`'s within
// --max-tenants. The folders of the tenants `in_use` are kept.
void MakeRoomForTenant(const CompilerOptions& options, const Tenant& tenant,
                       const std::vector<Tenant>& in_use);

}  // namespace cubind
