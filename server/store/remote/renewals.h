#pragma once

#include <chrono>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "server/store/remote/circuit_breaker.h"

namespace cubind {

// Puts off the expiry of the records that are used. It does so in batches and in the background, so
// that no hit waits for the server. Thread-safe.
class Renewals {
 public:
  // The server drops a record that was not renewed for `lifetime`.
  Renewals(CircuitBreaker& breaker, std::chrono::milliseconds lifetime);

  // Never waits for the server.
  void Add(const Digest& key);

  // Sends what is pending, unless the server is down.
  void Flush();

 private:
  void Work(const std::stop_token& stop);

  CircuitBreaker& breaker_;
  // A record is renewed once in this time at most.
  const std::chrono::milliseconds period_;

  // Held while batches are sent, so that Flush returns only after those of another thread.
  Mutex sending_;
  Mutex mutex_;
  CondVar wake_;
  absl::flat_hash_set<Digest> seen_in_period_ ABSL_GUARDED_BY(mutex_);
  std::vector<Digest> pending_ ABSL_GUARDED_BY(mutex_);
  std::jthread thread_;
};

}  // namespace cubind
