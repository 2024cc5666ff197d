// The layout of a cache folder: `v1/ab/ab12…`, one envelope in each file, named by its key in hex.
// Files are written under a temporary name and renamed. There are no locks, so several daemons and
// NFS are safe. A file's mtime is its time of last use.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "common/base/digest.h"
#include "common/base/files.h"
#include "common/base/paths.h"
#include "cubind/v1/stored.pb.h"

namespace cubind {

class CacheFolder {
 public:
  explicit CacheFolder(std::string root) : root_(std::move(root)) {}

  const std::string& root() const { return root_; }
  std::string PathOf(const Digest& key) const;

  // The record, or why it is absent or damaged.
  absl::StatusOr<std::string> Read(const Digest& key) const;

  // Makes the folders that are missing.
  absl::Status Write(const Digest& key, absl::string_view envelope) const;

  // Visits every record. Removes the temporary files of writers that died long ago, and leaves
  // alone whatever cubind did not write.
  void ForEach(const std::function<void(const Digest& key, const FileStamp& stamp)>& visit) const;

 private:
  std::string root_;
};

// The subfolder that holds a cache folder for each tenant other than the owner.
inline std::string TenantsFolderOf(const std::string& cache_folder) {
  return JoinPath(cache_folder, "tenants");
}

// The Recipes of a cache. They have a CacheFolder of their own inside it, so that they can be
// searched without reading any Entry.

inline std::string RecipeFolderOf(const std::string& cache_folder) {
  return cache_folder + "/recipes";
}

// Empty if the Recipe is absent or damaged.
std::optional<v1::Recipe> ReadRecipe(const CacheFolder& recipes, const Digest& entry_key);

// The subfolder that holds the Withdrawals, for every tenant. Nothing evicts them.
inline std::string WithdrawalFolderOf(const std::string& cache_folder) {
  return JoinPath(cache_folder, "withdrawn");
}

// Empty unless `cache_folder` has withdrawn the Entries that were made with this shortcut.
std::optional<v1::Withdrawal> ReadWithdrawal(const std::string& cache_folder,
                                             const Digest& shortcut);

// The subfolder that holds the remembered sequences of requests.
inline std::string SequenceFolderOf(const std::string& cache_folder) {
  return JoinPath(cache_folder, "sequences");
}

}  // namespace cubind
