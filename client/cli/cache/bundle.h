// Moves Entries between cache folders, with their Lookup sets, their Recipes and all Withdrawals. A
// bundle holds no Manifests: import adds each Entry to the existing Manifest, so both caches'
// results stay reachable.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/base/digest.h"
#include "common/base/status.h"

namespace cubind {

struct ExportResult {
  uint64_t entries = 0;
  // Damaged files, and Entries that lack their Lookup set.
  uint64_t skipped = 0;
  uint64_t bytes = 0;
};

// Exports all Entries, or exactly those in `only`, which may also be in `read_only_caches`. A
// failure leaves `bundle` as it was.
absl::StatusOr<ExportResult> ExportBundle(const std::string& cache_folder,
                                          const std::string& bundle,
                                          std::optional<std::vector<Digest>> only,
                                          const std::vector<std::string>& read_only_caches);

struct ImportResult {
  uint64_t entries = 0;
  // The Entries that the cache did not have before.
  uint64_t added = 0;
};

enum class ImportTarget {
  // The user's own cache folder, which stays private.
  kOwn,
  // A folder that the user has named, and that may be for others: a shared cache, the folder of
  // another user's daemon, or a read-only cache in a container image.
  kNamed,
};

// Checks every record before it writes any. Safe beside a running daemon, which finds the new
// Entries at once.
absl::StatusOr<ImportResult> ImportBundle(const std::string& bundle,
                                          const std::string& cache_folder,
                                          ImportTarget target = ImportTarget::kOwn);

}  // namespace cubind
