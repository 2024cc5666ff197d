#include "client/transport/dialer.h"

#include <algorithm>

#include "client/transport/autostart.h"
#include "client/transport/credentials.h"
#include "client/transport/rota.h"
#include "common/base/process.h"

namespace cubind {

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
  Patience patience(silence_limit, {}, nullptr);
  return std::ranges::any_of(
      addresses().value_or(std::vector<Address>()), [&](const Address& where) {
        return !absl::IsUnavailable(ByteStream::Connect(where, patience).status()) ||
               patience.met_silence();
      });
}

absl::StatusOr<std::unique_ptr<GrpcCall>> Dialer::Open(const Address& where,
                                                       absl::string_view method,
                                                       absl::string_view route,
                                                       Patience& patience) const {
  absl::StatusOr<ByteStream> stream = ByteStream::Connect(where, patience);
  if (absl::IsUnavailable(stream.status())) {
    if (!may_start_daemon()) {
      return Unavailable(
          "no daemon answers at ", where.ToString(), ": ", stream.status().message(),
          "; start one there with `cubind --listen ", where.ToString(), "`",
          is_per_user() ? "" : ", or name no address (unset CUBIND_ADDRESS) to use your own");
    }
    stream = StartDaemon(where, patience);
  }
  if (!stream.ok()) return stream.status();
  CUBIND_ASSIGN_OR_RETURN(const std::string token, Secure(*stream, where, patience));
  return GrpcCall::Open(*std::move(stream), where, method, token, route);
}

absl::StatusOr<std::string> Dialer::Secure(ByteStream& stream, const Address& where,
                                           Patience& patience) const {
  if (where.is_unix()) return "";
  if (WantsTls(credentials_)) {
    const absl::Status status = stream.StartTls(credentials_, where.host, patience);
    if (absl::IsUnavailable(status)) {
      return Unavailable("no TLS connection to ", where.ToString(), ": ", status.message(),
                         "; check that the daemon there has --tls-cert and trusts this client");
    }
    CUBIND_RETURN_IF_ERROR(status);
  }
  CUBIND_ASSIGN_OR_RETURN(std::string token, TokenOf(credentials_));
  if (token.empty() || credentials_.allow_clear_tokens || stream.IsPrivate()) return token;
  return Unauthorized("the token would travel in clear to ", where.ToString(),
                      "; turn on TLS with ",
                      "--server-ca or CUBIND_SERVER_CA, or set CUBIND_ALLOW_CLEAR_TOKENS=1 if ",
                      "something else encrypts the connection");
}

}  // namespace cubind
