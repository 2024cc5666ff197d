#include "server/store/remote/leases.h"

#include <algorithm>
#include <random>
#include <utility>
#include <vector>

#include "absl/strings/match.h"

namespace cubind {
namespace {

// If a holder dies, one waiter takes over and the rest wait once more. If the second holder stores
// no usable result either, the program does not compile or the headers differ, so the rest stop
// waiting.
constexpr int kMostHolders = 2;
constexpr int kRenewalsInALifetime = 4;

std::string RandomIdentity() {
  std::random_device random;
  return absl::StrCat(absl::Hex(random(), absl::kZeroPad8), absl::Hex(random(), absl::kZeroPad8),
                      "-");
}

// Calls one of RemoteBackend's three lease methods.
template <typename Method>
absl::StatusOr<std::string> Ask(CircuitBreaker& breaker, Method method, const Claim& claim) {
  return breaker.Run<std::string>(CircuitBreaker::Purpose::kLease,
                                  [=](RemoteBackend& backend, TransferDeadline& deadline) {
                                    return (backend.*method)(claim, deadline);
                                  });
}

}  // namespace

Leases::Leases(CircuitBreaker& breaker, std::chrono::milliseconds lifetime,
               std::chrono::milliseconds longest_wait)
    : breaker_(breaker),
      lifetime_(lifetime),
      longest_wait_(longest_wait),
      identity_(RandomIdentity()),
      thread_([this](const std::stop_token& stop) { RenewAndRelease(stop); }) {}

absl::StatusOr<LeasePtr> Leases::AwaitTurn(const Digest& key,
                                           const std::function<absl::StatusOr<bool>()>& find_result,
                                           const std::function<absl::Status()>& tick) {
  const Claim claim{key, absl::StrCat(identity_, ++serial_), lifetime_};
  const Clock::time_point until = Clock::now() + longest_wait_;
  for (int holders = 0; breaker_.takes_writes(); ++holders) {
    const absl::StatusOr<std::string> holder = Ask(breaker_, &RemoteBackend::Lease, claim);
    if (!holder.ok()) break;
    if (*holder == claim.token) {
      LeasePtr lease = Hold(claim);
      // The last holder may have finished since the caller looked.
      CUBIND_ASSIGN_OR_RETURN(const bool found, find_result());
      return found ? nullptr : lease;
    }
    // If this daemon holds the lease, it is for a request with other headers, or this request would
    // have joined it. Waiting would not help.
    if (absl::StartsWith(*holder, identity_) || holders == kMostHolders) break;
    ++waits_;
    CUBIND_RETURN_IF_ERROR(AwaitRelease(claim, *holder, until, tick));
    CUBIND_ASSIGN_OR_RETURN(const bool found, find_result());
    if (found || Clock::now() >= until) break;
  }
  return nullptr;
}

LeasePtr Leases::Hold(const Claim& claim) {
  ++taken_;
  MutexLock lock(mutex_);
  held_[claim.token] = {claim, Clock::now() + lifetime_ / kRenewalsInALifetime};
  changed_ = true;
  wake_.notify_one();
  return {new Claim(claim), [this](const Claim* ended) {
            const std::unique_ptr<const Claim> owner(ended);
            MutexLock lock(mutex_);
            held_[ended->token].ended = true;
            changed_ = true;
            wake_.notify_one();
          }};
}

absl::Status Leases::AwaitRelease(const Claim& claim, const std::string& holder,
                                  Clock::time_point until,
                                  const std::function<absl::Status()>& tick) {
  using std::chrono::milliseconds;
  // The interval is a tenth of the time waited so far. On average that adds 5% to the wait, and a
  // long wait costs the server five reads a second.
  for (const Clock::time_point start = Clock::now(); Clock::now() < until;) {
    std::this_thread::sleep_for(std::clamp<Clock::duration>((Clock::now() - start) / 10,
                                                            milliseconds(10), milliseconds(200)));
    CUBIND_RETURN_IF_ERROR(tick());
    const absl::StatusOr<std::string> now = Ask(breaker_, &RemoteBackend::Holder, claim);
    if (!now.ok() || *now != holder) break;
  }
  return absl::OkStatus();
}

void Leases::RenewAndRelease(const std::stop_token& stop) {
  MutexLock lock(mutex_);
  while (true) {
    const Clock::time_point now = Clock::now();
    Clock::time_point next = now + std::chrono::hours(1);
    std::vector<Held> due;
    for (auto& [token, held] : held_) {
      if (held.ended || held.renew_at <= now) {
        due.push_back(held);
        held.renew_at = now + lifetime_ / kRenewalsInALifetime;
      }
      next = std::min(next, held.renew_at);
    }
    if (due.empty() && stop.stop_requested()) return;
    if (due.empty())
      wake_.wait_until(mutex_, stop, next, [this]() ABSL_NO_THREAD_SAFETY_ANALYSIS {
        return std::exchange(changed_, false);
      });
    for (const Held& held : due) {
      if (held.ended) held_.erase(held.claim.token);
      mutex_.unlock();
      // Errors are ignored: a lease that cannot be renewed or released expires.
      Ask(breaker_, held.ended ? &RemoteBackend::Release : &RemoteBackend::Lease, held.claim)
          .IgnoreError();
      mutex_.lock();
    }
  }
}

void Leases::AddTo(v1::SharedCacheStats& stats) const {
  stats.set_leases(taken_);
  stats.set_lease_waits(waits_);
}

}  // namespace cubind
