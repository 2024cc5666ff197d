#pragma once

#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "common/base/digest.h"
#include "common/base/files.h"
#include "common/base/mutex.h"

namespace cubind {

// The tokens that a file holds now. A line that goes bad stops working and is logged, and so do
// all if the file cannot be read. Thread-safe.
class TokenTable {
 public:
  explicit TokenTable(std::string path) : path_(std::move(path)) {}

  std::optional<std::string> TenantOf(absl::string_view token);

 private:
  void Refresh() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::string path_;
  Mutex mutex_;
  // Empty while the file's stamp cannot vouch for what was read.
  std::optional<FileStamp> stamp_ ABSL_GUARDED_BY(mutex_);
  absl::Status problem_ ABSL_GUARDED_BY(mutex_);
  // By digest, so that the time of a search says nothing of any token.
  absl::flat_hash_map<Digest, std::string> tenants_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
