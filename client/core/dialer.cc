#include "client/core/dialer.h"

#include "client/core/autostart.h"
#include "common/process.h"

namespace cubind {

Dialer::Dialer(const std::string& address, bool autostart)
    : named_address_(address.empty() ? GetEnv("CUBIND_ADDRESS") : address), autostart_(autostart) {}

absl::StatusOr<Address> Dialer::address() const {
  return is_per_user() ? PerUserAddress() : Address::Parse(named_address_);
}

bool Dialer::Listens(std::chrono::milliseconds silence_limit) const {
  const absl::StatusOr<Address> where = address();
  if (!where.ok()) return false;
  Patience patience(silence_limit, {}, nullptr);
  return !absl::IsUnavailable(ByteStream::Connect(*where, patience).status()) ||
         patience.met_silence();
}

absl::StatusOr<std::unique_ptr<GrpcCall>> Dialer::Open(absl::string_view method,
                                                       Patience& patience) const {
  CUBIND_ASSIGN_OR_RETURN(const Address where, address());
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
  return GrpcCall::Open(*std::move(stream), where, method);
}

}  // namespace cubind
