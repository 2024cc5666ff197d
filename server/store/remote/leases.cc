#include "server/store/remote/leases.h"

#include <algorithm>
#include <random>
#include <vector>

#include "absl/strings/match.h"

namespace cubind {
namespace {

// If a holder dies, one waiter takes over and the rest wait once more. If that yields nothing
// either, the program does not compile or the headers differ, and taking turns would only be slow.
constexpr int kMostHolders = 2;
constexpr int kRenewalsInALifetime = 4;

std::string RandomIdentity() {
  std::random_device random;
  return absl::StrCat(absl::Hex(random(), absl::kZeroPad8), absl::Hex(random(), absl::kZeroPad8),
                      "-");
}

}  // namespace

Leases::Leases(Link& link, std::chrono::milliseconds lifetime,
               std::chrono::milliseconds longest_wait)
    : link_(link),
      lifetime_(lifetime),
      longest_wait_(longest_wait),
      identity_(RandomIdentity()),
      thread_([this] { Maintain(); }) {}

Leases::~Leases() {
  {
    MutexLock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

absl::StatusOr<LeasePtr> Leases::AwaitTurn(const Digest& key,
                                           const std::function<absl::StatusOr<bool>()>& look,
                                           const std::function<absl::Status()>& tick) {
  const Claim claim{key, absl::StrCat(identity_, ++serial_), lifetime_};
  const Clock::time_point until = Clock::now() + longest_wait_;
  for (int holders = 0; link_.takes_writes(); ++holders) {
    const absl::StatusOr<std::string> holder = Take(claim);
    if (!holder.ok()) break;
    if (*holder == claim.token) {
      LeasePtr lease = Hold(claim);
      // The last holder may have finished since the caller looked.
      CUBIND_ASSIGN_OR_RETURN(const bool found, look());
      return found ? nullptr : lease;
    }
    // A request of our own that this one could not join has other headers.
    if (absl::StartsWith(*holder, identity_) || holders == kMostHolders) break;
    ++waits_;
    CUBIND_RETURN_IF_ERROR(AwaitEnd(claim, *holder, until, tick));
    CUBIND_ASSIGN_OR_RETURN(const bool found, look());
    if (found || Clock::now() >= until) break;
  }
  return nullptr;
}

absl::StatusOr<std::string> Leases::Take(const Claim& claim) {
  return link_.Run<std::string>(Link::Purpose::kLease, [claim](Backend& backend, Deadline& time) {
    return backend.Lease(claim, time);
  });
}

LeasePtr Leases::Hold(const Claim& claim) {
  ++taken_;
  MutexLock lock(mutex_);
  held_[claim.token] = {claim, Clock::now() + lifetime_ / kRenewalsInALifetime};
  wake_.notify_one();
  return {new Claim(claim), [this](const Claim* ended) {
            const std::unique_ptr<const Claim> owner(ended);
            MutexLock lock(mutex_);
            held_[ended->token].ended = true;
            wake_.notify_one();
          }};
}

absl::Status Leases::AwaitEnd(const Claim& claim, const std::string& holder,
                              Clock::time_point until, const std::function<absl::Status()>& tick) {
  using std::chrono::milliseconds;
  // Polling adds a twentieth to the wait, and a long wait costs the server five reads a second.
  for (const Clock::time_point start = Clock::now(); Clock::now() < until;) {
    std::this_thread::sleep_for(std::clamp<Clock::duration>((Clock::now() - start) / 10,
                                                            milliseconds(10), milliseconds(200)));
    CUBIND_RETURN_IF_ERROR(tick());
    const absl::StatusOr<std::string> now = link_.Run<std::string>(
        Link::Purpose::kLease,
        [claim](Backend& backend, Deadline& time) { return backend.Holder(claim, time); });
    if (!now.ok() || *now != holder) break;
  }
  return absl::OkStatus();
}

void Leases::Maintain() {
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
    if (due.empty() && stopping_) return;
    if (due.empty()) wake_.wait_until(mutex_, next);
    for (const Held& held : due) {
      if (held.ended) held_.erase(held.claim.token);
      mutex_.unlock();
      // One that cannot be renewed or released expires.
      link_
          .Run<bool>(Link::Purpose::kLease,
                     [held](Backend& backend, Deadline& time) -> absl::StatusOr<bool> {
                       CUBIND_RETURN_IF_ERROR(held.ended
                                                  ? backend.Release(held.claim, time)
                                                  : backend.Lease(held.claim, time).status());
                       return true;
                     })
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
