#pragma once

#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "common/base/digest.h"
#include "common/base/files.h"
#include "common/base/mutex.h"

namespace cubind {

// The tokens of a file, which is read again when it changes. An invalid line is logged and ignored.
// If the file cannot be read, no token is accepted. Thread-safe.
class TokenTable {
 public:
  explicit TokenTable(std::string path) : path_(std::move(path)) {}

  std::optional<std::string> TenantOf(absl::string_view token);

 private:
  void Refresh() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::string path_;
  Mutex mutex_;
  // The file's stamp when it was read. Empty if the file was too new for its stamp to be trusted.
  std::optional<FileStamp> stamp_ ABSL_GUARDED_BY(mutex_);
  absl::Status problem_ ABSL_GUARDED_BY(mutex_);
  // Keyed by the token's digest, so that the time of a lookup reveals nothing about any token.
  absl::flat_hash_map<Digest, std::string> tenants_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
