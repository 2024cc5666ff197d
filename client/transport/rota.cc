#include "client/transport/rota.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "common/base/digest.h"

namespace cubind {

absl::StatusOr<std::vector<Address>> ParseAddresses(absl::string_view text) {
  std::vector<Address> addresses;
  for (const absl::string_view item : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    const absl::StatusOr<Address> address = Address::Parse(absl::StripAsciiWhitespace(item));
    if (!address.ok() && !absl::StartsWith(text, "unix:")) return address.status();
    if (!address.ok()) {
      addresses.clear();
      break;
    }
    addresses.push_back(*address);
  }
  if (addresses.empty()) {
    CUBIND_ASSIGN_OR_RETURN(addresses.emplace_back(), Address::Parse(text));
  }
  return addresses;
}

std::vector<Address> Rota::Order(std::vector<Address> addresses, absl::string_view route) const {
  if (addresses.size() == 1) return addresses;
  const auto now = std::chrono::steady_clock::now();
  MutexLock lock(mutex_);
  // Rendezvous hashing: when a daemon leaves, only its own share moves.
  std::ranges::stable_sort(
      addresses, {}, [&](const Address& address) ABSL_NO_THREAD_SAFETY_ANALYSIS {
        const std::string name = address.ToString();
        const auto rest = resting_until_.find(name);
        const bool ranked = !address.is_unix() && !route.empty();
        return std::tuple(rest != resting_until_.end() && rest->second > now, !address.is_unix(),
                          ranked ? Hasher().Add(route).Add(name).Finish().bytes() : "");
      });
  return addresses;
}

absl::Status Rota::TryEach(const std::vector<Address>& addresses, std::string route,
                           Patience& patience,
                           const std::function<absl::Status(Attempt&)>& attempt) {
  // Together they outlast the time that deploy/haproxy.cfg takes to drop a daemon.
  constexpr std::array kPausesInMilliseconds = {10, 150, 700};
  for (size_t round = 0;; ++round) {
    absl::Status status;
    bool hopeful = false;
    for (const Address& where : Order(addresses, route)) {
      patience.ForgetSilence();
      Attempt one{where, route};
      absl::Status got = attempt(one);
      if (absl::IsResourceExhausted(got)) {
        status = got;
        continue;
      }
      if (!absl::IsUnavailable(got)) return got;
      if (!absl::IsResourceExhausted(status)) status = got;
      NoteFailure(where, patience.met_silence());
      hopeful |= one.heard && !where.is_unix() && !patience.met_silence();
    }
    if (!absl::IsUnavailable(status)) return status;
    if (!hopeful || round == kPausesInMilliseconds.size()) {
      if (addresses.size() == 1) return status;
      return Unavailable("none of the ", addresses.size(),
                         " daemons can be used; of the last: ", status.message());
    }
    CUBIND_RETURN_IF_ERROR(patience.Pause(std::chrono::milliseconds(kPausesInMilliseconds[round])));
    if (!route.empty()) route = Digest::Of(route).Hex().substr(0, route.size());
  }
}

// One that was silent cost a long wait, and so is passed over for longer.
void Rota::NoteFailure(const Address& address, bool silent) {
  MutexLock lock(mutex_);
  resting_until_[address.ToString()] =
      std::chrono::steady_clock::now() + std::chrono::seconds(silent ? 60 : 1);
}

}  // namespace cubind
