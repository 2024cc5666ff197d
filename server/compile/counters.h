#pragma once

#include <chrono>

#include "common/base/mutex.h"
#include "cubind/v1/compiler.pb.h"

namespace cubind {

// What has happened since the daemon started. Thread-safe.
class Counters {
 public:
  // Whatever is counted here is counted in `total` too.
  explicit Counters(Counters* total = nullptr) : total_(total) {}

  void CountReply(const v1::Reply& reply);
  // One run of a compiler, however it ended.
  void CountCompile(std::chrono::steady_clock::duration time);
  void CountQuestion();
  void CountAudit(bool matched);

  // The counts, with StatsReply's other fields left empty.
  v1::StatsReply Read() const;

 private:
  Counters* const total_;
  mutable Mutex mutex_;
  v1::StatsReply counts_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
