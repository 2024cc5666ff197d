#pragma once

#include "absl/container/flat_hash_map.h"
#include "common/base/mutex.h"

namespace cubind {

// Remembers which Unix connections come from another container, which here means from another pid
// namespace than the daemon's. Thread-safe.
class ContainerTable {
 public:
  // Call it as each connection is accepted. Later, its pid may have passed to another process.
  void Add(int connection);

  // True also if the caller's process could not be examined.
  bool IsFromAnotherContainer(int connection) const;

 private:
  mutable Mutex mutex_;
  // By descriptor. A closed connection's value stays until the descriptor is used again.
  absl::flat_hash_map<int, bool> is_local_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
