#pragma once

#include <atomic>
#include <chrono>
#include <thread>

#include "absl/container/flat_hash_map.h"
#include "common/records/cache_folder.h"
#include "common/base/mutex.h"
#include "server/store/store.h"

namespace cubind {

// A CacheFolder, kept to a budget by removing the least recently used files.
//
// One background thread does all that is not a read or a write: it records uses in mtimes, and
// measures and trims the folder. The folder is the only index, so other daemons may share it.
class DiskStore : public Store {
 public:
  // A `quiet` store does not warn when it cannot write, because another in its folder will.
  DiskStore(std::string folder, uint64_t budget, bool quiet = false);
  // Records the last uses and trims the folder.
  ~DiskStore() override;

  Record Get(const Digest& key) override;
  void Put(const Digest& key, const Record& record) override;
  void Touch(const Digest& key) override;

  // The last measurement, plus what this daemon has written since.
  uint64_t bytes() const;
  uint64_t evictions() const { return evictions_; }

 private:
  void Maintain();
  void WriteUses();
  void MeasureAndTrim();

  const CacheFolder folder_;
  const uint64_t budget_;
  std::atomic<uint64_t> evictions_ = 0;
  std::atomic<bool> warned_;

  mutable Mutex mutex_;
  CondVar wake_;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  uint64_t measured_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t written_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::flat_hash_map<Digest, timespec> uses_ ABSL_GUARDED_BY(mutex_);
  std::thread thread_;
};

}  // namespace cubind
