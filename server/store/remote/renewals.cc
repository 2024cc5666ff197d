#include "server/store/remote/renewals.h"

#include <algorithm>

namespace cubind {
namespace {

// The server does nothing else during a batch.
constexpr size_t kRenewalsInBatch = 64;
constexpr size_t kMostPendingRenewals = size_t{1} << 16;

}  // namespace

Renewals::Renewals(CircuitBreaker& breaker, std::chrono::milliseconds lifetime)
    : breaker_(breaker),
      period_(std::min<std::chrono::milliseconds>(lifetime / 8, std::chrono::minutes(1))),
      thread_([this](const std::stop_token& stop) { Work(stop); }) {}

void Renewals::Add(const Digest& key) {
  MutexLock lock(mutex_);
  if (pending_.size() < kMostPendingRenewals && seen_in_period_.insert(key).second) {
    pending_.push_back(key);
  }
}

void Renewals::Flush() {
  MutexLock turn(sending_);
  std::vector<Digest> keys;
  {
    MutexLock lock(mutex_);
    if (breaker_.available()) keys.swap(pending_);
  }
  for (auto next = keys.begin(); next != keys.end();) {
    const auto first = next;
    next += std::min<ptrdiff_t>(kRenewalsInBatch, keys.end() - next);
    const auto renew = [batch = std::vector(first, next)](RemoteBackend& backend,
                                                          TransferDeadline& deadline) {
      return backend.Renew(batch, deadline);
    };
    // After a failure, the next use of each record asks again.
    if (!breaker_.Run<bool>(CircuitBreaker::Purpose::kOther, renew).value_or(false)) return;
  }
}

void Renewals::Work(const std::stop_token& stop) {
  const auto pause = std::min<std::chrono::milliseconds>(period_, std::chrono::seconds(1));
  for (auto began = Deadline::Clock::now(); !stop.stop_requested();) {
    Flush();
    MutexLock lock(mutex_);
    if (const auto now = Deadline::Clock::now(); now - began >= period_) {
      seen_in_period_.clear();
      began = now;
    }
    wake_.wait_for(mutex_, stop, pause, [] { return false; });
  }
}

}  // namespace cubind
