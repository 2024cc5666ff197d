#include "client/session/dialer.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "client/session/autostart.h"
#include "client/session/credentials.h"
#include "common/base/process.h"

namespace cubind {
namespace {

bool NobodyAnswers(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsNotFound(status);
}

}  // namespace

absl::StatusOr<std::vector<Address>> ParseAddresses(absl::string_view text) {
  std::vector<Address> addresses;
  for (const absl::string_view item : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    const absl::StatusOr<Address> address = Address::Parse(absl::StripAsciiWhitespace(item));
    if (!address.ok() && !absl::StartsWith(text, "unix:")) return address.status();
    if (!address.ok()) {
      // The text is not a list, but one Unix socket with commas in its path.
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

Dialer::Dialer(const std::string& address, bool autostart, Credentials credentials)
    : named_address_(address.empty() ? GetEnv("CUBIND_ADDRESS") : address),
      autostart_(autostart),
      credentials_(CompleteCredentials(std::move(credentials))) {}

absl::StatusOr<std::vector<Address>> Dialer::addresses() const {
  if (!is_per_user()) return ParseAddresses(named_address_);
  CUBIND_ASSIGN_OR_RETURN(Address own, PerUserAddress());
  return std::vector<Address>{std::move(own)};
}

bool Dialer::Listens(std::chrono::milliseconds silence_limit) const {
  CallDeadline deadline(silence_limit, {}, nullptr);
  return std::ranges::any_of(addresses().value_or(std::vector<Address>()),
                             [&](const Address& where) {
                               return !NobodyAnswers(Connection::Open(where, deadline).status()) ||
                                      deadline.hit_silence_limit();
                             });
}

absl::StatusOr<std::unique_ptr<GrpcCall>> Dialer::Open(absl::string_view method,
                                                       const Address& where,
                                                       absl::string_view route,
                                                       CallDeadline& deadline) const {
  absl::StatusOr<Connection> connection = Connection::Open(where, deadline);
  if (NobodyAnswers(connection.status())) {
    if (!may_start_daemon()) {
      return Unavailable(
          "no daemon answers at ", where.ToString(), ": ", connection.status().message(),
          "; start one there with `cubind --listen ", where.ToString(), "`",
          is_per_user() ? "" : ", or name no address (unset CUBIND_ADDRESS) to use your own");
    }
    connection = StartDaemon(where, deadline);
  }
  if (!connection.ok()) return connection.status();
  CUBIND_ASSIGN_OR_RETURN(const std::string token,
                          Authenticate(*connection, where, credentials_, deadline));
  return GrpcCall::Open(*std::move(connection), where, method, token, route);
}

}  // namespace cubind
