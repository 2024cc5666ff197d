#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "client/session/file_source.h"
#include "common/base/mutex.h"

namespace cubind {

// One look at each path, shared by a batch of requests that were all made before it was. A cached
// result then holds for the files as they were at some moment since, which is all that a request is
// promised. A compile still reads the files as they are. Thread-safe.
class SharedLook {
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
