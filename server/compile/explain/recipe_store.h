#pragma once

#include <functional>
#include <string>
#include <vector>

#include "common/plan/key.h"
#include "cubind/v1/artifact.pb.h"
#include "cubind/v1/stored.pb.h"
#include "server/store/disk_store.h"

namespace cubind {

// The Recipe that describes a compile's inputs.
v1::Recipe RecipeOf(const Plan& plan, const Digest& key, const Tenant& tenant);
// The same for an Artifact, from the parts of its key that its upload names.
v1::Recipe RecipeOf(const v1::ArtifactRequest& upload, const Digest& key, const Tenant& tenant);

// The Recipes of the latest compiles, on disk, kept to a budget. Thread-safe. Hits do not use it.
class RecipeStore {
 public:
  // The part of a cache folder's budget that is for Recipes.
  static uint64_t BudgetWithin(uint64_t cache_budget);

  RecipeStore(const std::string& cache_folder, uint64_t budget,
              const std::vector<std::string>& read_only_caches);

  // Remembers that `recipe` has just been compiled to `entry`.
  void Keep(v1::Recipe recipe, const v1::Entry& entry);

  // Reads every Recipe of one tenant, until `visit` fails.
  absl::Status ForEach(const Tenant& tenant,
                       const std::function<absl::Status(v1::Recipe&)>& visit) const;

  uint64_t bytes() const { return store_.bytes(); }

 private:
  DiskStore store_;
  // The first is the store's.
  std::vector<CacheFolder> folders_;
};

}  // namespace cubind
