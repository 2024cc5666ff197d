#pragma once

#include <memory>
#include <string>

#include "client/core/grpc_call.h"

namespace cubind {

// Finds the daemon, and opens calls to it. Immutable.
class Dialer {
 public:
  // As in SessionOptions. CUBIND_ADDRESS is read now.
  Dialer(const std::string& address, bool autostart);

  absl::StatusOr<std::unique_ptr<GrpcCall>> Open(absl::string_view method,
                                                 Patience& patience) const;

  bool Listens(std::chrono::milliseconds silence_limit) const;

  absl::StatusOr<Address> address() const;
  bool is_per_user() const { return named_address_.empty(); }
  bool may_start_daemon() const { return autostart_ && is_per_user(); }

 private:
  const std::string named_address_;
  const bool autostart_;
};

}  // namespace cubind
