#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "client/session/file_source.h"
#include "common/base/mutex.h"

namespace cubind {

// Lets a batch of requests examine each path once between them when they check cached results. Use
// it only for requests that existed before it did: each result is then right for the files as they
// were at some moment after its request was made, which is what cubind promises. A compile does not
// use it. Thread-safe.
class BatchFileCache {
 public:
  FileFacts Examine(const std::string& path, FileSource& files) {
    {
      MutexLock lock(mutex_);
      if (const auto found = facts_.find(path); found != facts_.end()) return found->second;
    }
    FileFacts facts = files.Examine(path);
    MutexLock lock(mutex_);
    if (facts_.size() >= kMostPaths) facts_.clear();
    facts_.emplace(path, facts);
    return facts;
  }

 private:
  static constexpr size_t kMostPaths = 50'000;

  Mutex mutex_;
  absl::flat_hash_map<std::string, FileFacts> facts_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
