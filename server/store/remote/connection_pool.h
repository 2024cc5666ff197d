#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <type_traits>
#include <utility>

#include "common/base/mutex.h"
#include "server/store/remote/remote_backend.h"

namespace cubind {

// The connections to one server that wait for their next use. Thread-safe.
template <typename Connection>
class ConnectionPool {
 public:
  using Owner = std::unique_ptr<Connection>;

  // Load balancers and NAT gateways forget idle connections, some after only 50 s.
  explicit ConnectionPool(std::chrono::milliseconds longest_idle = std::chrono::seconds(30))
      : longest_idle_(longest_idle) {}

  // Returns the StatusOr of `exchange(Owner&)`, which gets an idle connection, or null and must
  // then open one. A connection that it leaves there after a success is kept.
  //
  // An idle connection may have been closed, or silently forgotten on the way. So if one fails, the
  // exchange is tried once more on a new connection, and it must be safe to repeat.
  template <typename Exchange>
  std::invoke_result_t<Exchange, Owner&> Use(TransferDeadline& deadline, const Exchange& exchange) {
    Owner connection = Take();
    const bool was_idle = connection != nullptr;
    if (was_idle) deadline.ReserveRetry();
    auto result = exchange(connection);
    if (was_idle &&
        (absl::IsUnavailable(result.status()) || absl::IsDeadlineExceeded(result.status()))) {
      // The others have probably met the same fate.
      Clear();
      connection = nullptr;
      deadline.StartRetry();
      result = exchange(connection);
    }
    if (result.ok() && connection != nullptr) Give(std::move(connection));
    return result;
  }

 private:
  // A thousand daemons must fit the 10,000 connections that Redis allows by default.
  static constexpr size_t kMostIdle = 8;

  struct Idle {
    Owner connection;
    Deadline::Clock::time_point since;
  };

  // The one used last, or null.
  Owner Take() {
    MutexLock lock(mutex_);
    const auto expired = Deadline::Clock::now() - longest_idle_;
    while (!idle_.empty() && idle_.front().since < expired) idle_.pop_front();
    if (idle_.empty()) return nullptr;
    Owner connection = std::move(idle_.back().connection);
    idle_.pop_back();
    return connection;
  }

  void Give(Owner connection) {
    MutexLock lock(mutex_);
    if (idle_.size() < kMostIdle) idle_.push_back({std::move(connection), Deadline::Clock::now()});
  }

  void Clear() {
    MutexLock lock(mutex_);
    idle_.clear();
  }

  const std::chrono::milliseconds longest_idle_;
  Mutex mutex_;
  // The longest idle is first.
  std::deque<Idle> idle_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
