#pragma once

#include <atomic>
#include <string>
#include <thread>

#include "absl/container/flat_hash_map.h"
#include "common/base/mutex.h"
#include "common/records/cache_folder.h"
#include "server/store/store.h"

namespace cubind {

// A CacheFolder, kept to a budget by removing the least recently used files.
//
// A background thread records each use in the file's mtime, and measures and trims the folder. It
// does so a last time when the store is destroyed. The folder is the only index, so other daemons
// may share it. Withdrawals, and files that cubind did not write, are neither removed nor counted
// against the budget. A file that belongs to another ordinary user is a miss.
class DiskStore : public Store {
 public:
  // A `quiet` store does not warn of a failed write. Use it when another store would warn too.
  DiskStore(const std::string& folder, uint64_t budget, bool quiet = false);

  Record Get(const Digest& key) override;
  void Put(const Digest& key, const Record& record) override;
  void Touch(const Digest& key) override;
  bool VouchesFor(const Digest& /*key*/) override { return true; }

  // The last measurement, plus what this daemon has written since.
  uint64_t bytes() const;
  uint64_t evictions() const { return evictions_; }

 private:
  bool OverBudget() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return measured_ + written_ > budget_;
  }
  void Maintain(const std::stop_token& stop);
  void WriteUses();
  void MeasureAndTrim();

  const CacheFolder folder_;
  const uint64_t budget_;
  std::atomic<uint64_t> evictions_ = 0;
  std::atomic<bool> warned_;

  mutable Mutex mutex_;
  CondVar wake_;
  uint64_t measured_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t written_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::flat_hash_map<Digest, timespec> uses_ ABSL_GUARDED_BY(mutex_);
  std::jthread thread_;
};

// A cache folder that is never changed, such as one in a container image.
class ReadOnlyStore : public Store {
 public:
  explicit ReadOnlyStore(std::string folder) : folder_(std::move(folder)) {}

  Record Get(const Digest& key) override {
    absl::StatusOr<std::string> record = folder_.Read(key);
    return record.ok() ? std::make_shared<const std::string>(*std::move(record)) : nullptr;
  }
  void Put(const Digest& /*key*/, const Record& /*record*/) override {}
  bool VouchesFor(const Digest& key) override;

 protected:
  const CacheFolder& folder() const { return folder_; }

 private:
  const CacheFolder folder_;
  std::atomic<bool> warned_ = false;
};

// Whether the rights of this path, and of each folder above it, let every user read it.
bool EveryoneCanRead(const std::string& path);

// Those records of such a folder that every user of this machine can read anyway.
class PublicStore : public ReadOnlyStore {
 public:
  using ReadOnlyStore::ReadOnlyStore;

  Record Get(const Digest& key) override {
    return EveryoneCanRead(folder().PathOf(key)) ? ReadOnlyStore::Get(key) : nullptr;
  }
};

}  // namespace cubind
