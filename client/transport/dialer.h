#pragma once

#include <memory>
#include <string>
#include <vector>

#include "client/transport/grpc_call.h"

namespace cubind {

// Finds the daemon, and opens calls to it. Immutable.
class Dialer {
 public:
  // As in SessionOptions. The environment is read now.
  Dialer(const std::string& address, bool autostart, Credentials credentials = {});

  absl::StatusOr<std::unique_ptr<GrpcCall>> Open(const Address& where, absl::string_view method,
                                                 absl::string_view route, Patience& patience) const;

  bool Listens(std::chrono::milliseconds silence_limit) const;

  // At least one.
  absl::StatusOr<std::vector<Address>> addresses() const;
  bool is_per_user() const { return named_address_.empty(); }
  bool may_start_daemon() const { return autostart_ && is_per_user(); }

 private:
  // Starts TLS if it is wanted, and returns the token to send, if any.
  absl::StatusOr<std::string> Secure(ByteStream& stream, const Address& where,
                                     Patience& patience) const;

  const std::string named_address_;
  const bool autostart_;
  const Credentials credentials_;
};

}  // namespace cubind
