#pragma once

#include <memory>
#include <vector>

#include "client/core/grpc_call.h"
#include "common/mutex.h"

namespace cubind {

// Open CompileStream calls that wait for their next Request. Using one again saves the connection,
// the handshake and the daemon's setting up of a call. Thread-safe.
class CallPool {
 public:
  // The one used last, or null.
  std::unique_ptr<GrpcCall> Take() {
    MutexLock lock(mutex_);
    if (idle_.empty()) return nullptr;
    std::unique_ptr<GrpcCall> call = std::move(idle_.back());
    idle_.pop_back();
    return call;
  }

  void Give(std::unique_ptr<GrpcCall> call) {
    MutexLock lock(mutex_);
    if (idle_.size() < kMostIdle) idle_.push_back(std::move(call));
  }

  void Clear() {
    MutexLock lock(mutex_);
    idle_.clear();
  }

 private:
  static constexpr size_t kMostIdle = 32;

  Mutex mutex_;
  std::vector<std::unique_ptr<GrpcCall>> idle_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
