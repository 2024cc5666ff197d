#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "client/transport/grpc_call.h"
#include "common/base/mutex.h"

namespace cubind {

// Open CompileStream calls that wait for their next Request. Using one again saves the connection,
// the handshake and the daemon's setting up of a call. Over TCP, only the connection is kept.
// Thread-safe.
class CallPool {
 public:
  // The one to that address that was used last, or null.
  std::unique_ptr<GrpcCall> Take(const Address& address) {
    MutexLock lock(mutex_);
    for (size_t i = idle_.size(); i-- > 0;) {
      if (idle_[i]->address() != address) continue;
      std::unique_ptr<GrpcCall> call = std::move(idle_[i]);
      idle_.erase(idle_.begin() + static_cast<ptrdiff_t>(i));
      return call;
    }
    return nullptr;
  }

  std::optional<Address> LastAddress() {
    MutexLock lock(mutex_);
    return idle_.empty() ? std::nullopt : std::optional(idle_.back()->address());
  }

  void Give(std::unique_ptr<GrpcCall> call) {
    MutexLock lock(mutex_);
    if (idle_.size() == kMostIdle) idle_.erase(idle_.begin());
    idle_.push_back(std::move(call));
  }

  void Clear(const Address& address) {
    MutexLock lock(mutex_);
    std::erase_if(idle_, [&](const auto& call) { return call->address() == address; });
  }

 private:
  static constexpr size_t kMostIdle = 32;

  Mutex mutex_;
  std::vector<std::unique_ptr<GrpcCall>> idle_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
