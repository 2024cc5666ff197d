// The layout of a cache folder: `v1/ab/ab12…`, one envelope in each file, named by its key in hex.
// Files are written under a temporary name and renamed. There are no locks, so several daemons and
// NFS are safe. A file's mtime is its time of last use.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/base/digest.h"
#include "common/base/file_rights.h"
#include "common/base/files.h"
#include "common/base/paths.h"
#include "cubind/v1/stored.pb.h"

namespace cubind {

class CacheFolder {
 public:
  explicit CacheFolder(std::string root, FileRights rights = {})
      : root_(std::move(root)), rights_(std::move(rights)) {}

  const std::string& root() const { return root_; }
  std::string PathOf(const Digest& key) const;

  // The record, or why it is absent or damaged.
  absl::StatusOr<std::string> Read(const Digest& key) const;

  // Makes the folders that are missing.
  absl::Status Write(const Digest& key, absl::string_view envelope) const;

  // A failure shows when a record is written.
  void MakeRoot() const;

  // Visits every regular file that is named as a record. It changes nothing.
  void ForEach(const std::function<void(const Digest& key, const FileStamp& stamp)>& visit) const;

  // What a file under a record's name holds. A record may be damaged.
  enum class Content { kRecord, kWithdrawal, kForeign };
  Content ContentAt(const Digest& key) const;

  // Removes the temporary files of writers that died long ago.
  void RemoveAbandoned() const;

 private:
  std::string root_;
  FileRights rights_;
};

struct Removal {
  // Removes one record's file, and counts it.
  void Remove(const std::string& path, uint64_t size);

  uint64_t files = 0;
  uint64_t bytes = 0;
  // The first file that could not be removed.
  absl::Status failure;
};

// Removes one tenant's records, Recipes and sequences. Withdrawals stay, since other caches may
// hold what they withdraw, and so does whatever cubind did not write.
void RemoveRecords(const std::string& cache_folder, Removal& removal);

inline std::string RecordsFolderOf(const std::string& cache_folder) {
  return JoinPath(cache_folder, "v1");
}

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

// Empty unless the Entries that were made with this shortcut are withdrawn in `cache_folder`, which
// may be a daemon's, one of its tenants' or a shared cache's. A damaged Withdrawal still counts.
std::optional<v1::Withdrawal> ReadWithdrawal(const std::string& cache_folder,
                                             const Digest& shortcut);

// The shortcuts for which ReadWithdrawal finds one. It looks into every small file.
std::vector<Digest> WithdrawnShortcuts(const std::string& cache_folder);

// The subfolder that holds the remembered sequences of requests.
inline std::string SequenceFolderOf(const std::string& cache_folder) {
  return JoinPath(cache_folder, "sequences");
}

}  // namespace cubind
