#pragma once

#include <memory>

#include "absl/container/flat_hash_map.h"
#include "common/base/mutex.h"
#include "server/worker/shortcut.h"

namespace cubind {

// Lets prefix reuse apply to compiles with real paths, as under -lineinfo, only once a probe has
// passed for their Tool. Few programs need this, so the first such compile runs the probe in its
// own worker, and the daemon's start does not wait for it. Thread-safe.
class LineInfoGate {
 public:
  // `tool` and this must outlive the result.
  std::unique_ptr<Shortcut> Guard(const Tool& tool, std::unique_ptr<Shortcut> shortcut);

 private:
  class Guarded;

  absl::Status Probe(const Tool& tool, Worker& worker, const Tick& tick);

  Mutex mutex_;
  // By the Tool's digest.
  absl::flat_hash_map<Digest, absl::Status> verdicts_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
