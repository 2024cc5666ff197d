#include "client/transport/channel.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "common/base/digest.h"

namespace cubind {
namespace {

using namespace std::chrono_literals;

// Between rounds. Together they outlast the time that deploy/haproxy.cfg takes to drop a daemon.
constexpr std::array kRoundPauses = {10ms, 150ms, 700ms};
// Before each restart of the user's own daemon. One that is exiting can still accept the first new
// connection, and then drop it.
constexpr std::array kRestartPauses = {0ms, 200ms};
constexpr size_t kMostIdleCalls = 32;

}  // namespace

// After a failure, the next attempt is the first of these that applies:
//  1. The same address, on a new connection. An idle call may have outlived its daemon or its
//     token, and the user's own daemon may exit at any moment.
//  2. The next address.
//  3. A new round of all addresses under another route, if one of them spoke HTTP/2 over TCP. That
//     may be a proxy, with other daemons behind it.
absl::Status Channel::Run(Rpc rpc, Open open, Exchange exchange, CallDeadline& deadline) {
  std::vector<Address> order = Order(rpc.addresses, rpc.route);
  size_t next = 0;
  size_t reconnects = 0;
  size_t round = 0;
  bool spoke_http2 = false;
  bool saw_proxy = false;
  absl::Status failure;
  while (true) {
    const Address& where = order[next];
    deadline.ResetSilence();
    absl::StatusOr<std::unique_ptr<GrpcCall>> call =
        rpc.keep_alive && reconnects == 0 ? TakeIdle(where, rpc.route) : nullptr;
    const bool was_idle = *call != nullptr;
    if (!was_idle) call = open(where, rpc.route, deadline);
    absl::Status status = call.ok() ? exchange(**call) : call.status();
    const bool unavailable = absl::IsUnavailable(status);
    const bool overloaded = absl::IsResourceExhausted(status);
    const bool silent = deadline.hit_silence_limit();
    if (call.ok()) {
      spoke_http2 = (*call)->spoke_http2();
      if (rpc.keep_alive && (status.ok() || (overloaded && !(*call)->ended()))) {
        KeepIdle(*std::move(call), deadline);
      } else if ((unavailable || absl::IsUnauthenticated(status)) && !silent &&
                 (rpc.starts_daemon ? reconnects < kRestartPauses.size() : was_idle)) {
        call->reset();
        CloseIdle(where);
        CUBIND_RETURN_IF_ERROR(deadline.Pause(kRestartPauses[reconnects++]));
        continue;
      }
    }
    if (!unavailable && !overloaded) return status;

    // Overload is reported in preference, since it tells the caller that waiting will help.
    if (overloaded || !absl::IsResourceExhausted(failure)) failure = status;
    if (unavailable) {
      saw_proxy |= spoke_http2 && !where.is_unix() && !silent;
      // A silent daemon costs a long wait each time, so it is tried last for longer.
      MutexLock lock(mutex_);
      demoted_until_[where.ToString()] = Deadline::Clock::now() + (silent ? 60s : 1s);
    }
    reconnects = 0;
    spoke_http2 = false;
    if (++next < order.size()) continue;

    if (!absl::IsUnavailable(failure) || !saw_proxy || round == kRoundPauses.size()) break;
    CUBIND_RETURN_IF_ERROR(deadline.Pause(kRoundPauses[round++]));
    rpc.route = Digest::Of(rpc.route).Hex().substr(0, rpc.route.size());
    order = Order(rpc.addresses, rpc.route);
    next = 0;
    saw_proxy = false;
  }
  if (order.size() == 1 || !absl::IsUnavailable(failure)) return failure;
  return Unavailable("none of the ", order.size(),
                     " daemons can be used; of the last: ", failure.message());
}

std::vector<Address> Channel::Order(std::vector<Address> addresses, absl::string_view route) const {
  if (addresses.size() == 1) return addresses;
  const auto now = Deadline::Clock::now();
  MutexLock lock(mutex_);
  // Rendezvous hashing: when a daemon leaves, only the routes that led to it change.
  std::ranges::stable_sort(
      addresses, {}, [&](const Address& address) ABSL_NO_THREAD_SAFETY_ANALYSIS {
        const std::string name = address.ToString();
        const auto demoted = demoted_until_.find(name);
        const bool ranked = !address.is_unix() && !route.empty();
        return std::tuple(demoted != demoted_until_.end() && demoted->second > now,
                          !address.is_unix(),
                          ranked ? Hasher().Add(route).Add(name).Finish().bytes() : "");
      });
  return addresses;
}

std::optional<Address> Channel::LastIdleAddress() const {
  MutexLock lock(mutex_);
  return idle_.empty() ? std::nullopt : std::optional(idle_.back()->address());
}

// A proxy routes calls, not messages, so over TCP only the connection is used again.
std::unique_ptr<GrpcCall> Channel::TakeIdle(const Address& where, absl::string_view route) {
  MutexLock lock(mutex_);
  for (size_t i = idle_.size(); i-- > 0;) {
    if (idle_[i]->address() != where) continue;
    std::unique_ptr<GrpcCall> call = std::move(idle_[i]);
    idle_.erase(idle_.begin() + static_cast<ptrdiff_t>(i));
    return where.is_unix() || call->Restart(route).ok() ? std::move(call) : nullptr;
  }
  return nullptr;
}

void Channel::KeepIdle(std::unique_ptr<GrpcCall> call, CallDeadline& deadline) {
  if (!call->address().is_unix() && !call->End(deadline).ok()) return;
  MutexLock lock(mutex_);
  if (idle_.size() == kMostIdleCalls) idle_.erase(idle_.begin());
  idle_.push_back(std::move(call));
}

void Channel::CloseIdle(const Address& where) {
  MutexLock lock(mutex_);
  std::erase_if(idle_, [&](const auto& call) { return call->address() == where; });
}

}  // namespace cubind
