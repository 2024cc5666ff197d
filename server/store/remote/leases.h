#pragma once

#include <functional>
#include <memory>
#include <thread>

#include "absl/container/flat_hash_map.h"
#include "server/store/remote/link.h"

namespace cubind {

// Keeps other daemons from compiling a Key for as long as any copy lives. It must not outlive its
// Leases. Null means none.
using LeasePtr = std::shared_ptr<const Claim>;

// This daemon's leases in one shared cache. A lease only saves work: whatever goes wrong with one,
// the caller compiles without it. One thread renews and releases them. Thread-safe.
class Leases {
 public:
  // Waiting for other daemons ends after `longest_wait`.
  Leases(Link& link, std::chrono::milliseconds lifetime, std::chrono::milliseconds longest_wait);
  ~Leases();

  // Returns when it is this daemon's turn to compile, or `look` has found the result. `look` is
  // called whenever another daemon may have stored one. `tick` is called often, and ends the wait
  // by failing.
  absl::StatusOr<LeasePtr> AwaitTurn(const Digest& key,
                                     const std::function<absl::StatusOr<bool>()>& look,
                                     const std::function<absl::Status()>& tick);

  void AddTo(v1::SharedCacheStats& stats) const;

 private:
  using Clock = Deadline::Clock;
  struct Held {
    Claim claim;
    Clock::time_point renew_at;
    bool ended = false;
  };

  absl::StatusOr<std::string> Take(const Claim& claim);
  LeasePtr Hold(const Claim& claim);
  absl::Status AwaitEnd(const Claim& claim, const std::string& holder, Clock::time_point until,
                        const std::function<absl::Status()>& tick);
  void Maintain();

  Link& link_;
  const std::chrono::milliseconds lifetime_;
  const std::chrono::milliseconds longest_wait_;
  // Starts each of this daemon's tokens.
  const std::string identity_;
  std::atomic<uint64_t> serial_ = 0;
  std::atomic<uint64_t> taken_ = 0;
  std::atomic<uint64_t> waits_ = 0;

  Mutex mutex_;
  CondVar wake_;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  // By token.
  absl::flat_hash_map<std::string, Held> held_ ABSL_GUARDED_BY(mutex_);
  std::thread thread_;
};

}  // namespace cubind
