#pragma once

#include <functional>
#include <memory>
#include <thread>

#include "absl/container/flat_hash_map.h"
#include "server/store/remote/circuit_breaker.h"

namespace cubind {

// Keeps other daemons from compiling a Key for as long as any copy lives. It must not outlive its
// Leases. Null means none.
using LeasePtr = std::shared_ptr<const Claim>;

// This daemon's leases in one shared cache. A lease only saves work: whatever goes wrong with one,
// the caller compiles without it. One thread renews and releases them. Thread-safe.
class Leases {
 public:
  // Waiting for other daemons ends after `longest_wait`.
  Leases(CircuitBreaker& breaker, std::chrono::milliseconds lifetime,
         std::chrono::milliseconds longest_wait);

  // Waits until this daemon should compile `key`, or `find_result` returns true. `find_result` is
  // called whenever another daemon may have stored the result. `tick` is called often, and an error
  // from it ends the wait.
  absl::StatusOr<LeasePtr> AwaitTurn(const Digest& key,
                                     const std::function<absl::StatusOr<bool>()>& find_result,
                                     const std::function<absl::Status()>& tick);

  void AddTo(v1::SharedCacheStats& stats) const;

 private:
  using Clock = Deadline::Clock;
  struct Held {
    Claim claim;
    Clock::time_point renew_at;
    bool ended = false;
  };

  LeasePtr Hold(const Claim& claim);
  absl::Status AwaitRelease(const Claim& claim, const std::string& holder, Clock::time_point until,
                            const std::function<absl::Status()>& tick);
  void RenewAndRelease(const std::stop_token& stop);

  CircuitBreaker& breaker_;
  const std::chrono::milliseconds lifetime_;
  const std::chrono::milliseconds longest_wait_;
  // The prefix of this daemon's tokens.
  const std::string identity_;
  std::atomic<uint64_t> serial_ = 0;
  std::atomic<uint64_t> taken_ = 0;
  std::atomic<uint64_t> waits_ = 0;

  Mutex mutex_;
  CondVar wake_;
  bool changed_ ABSL_GUARDED_BY(mutex_) = false;
  // By token.
  absl::flat_hash_map<std::string, Held> held_ ABSL_GUARDED_BY(mutex_);
  // Last, so that it is stopped and joined first.
  std::jthread thread_;
};

}  // namespace cubind
