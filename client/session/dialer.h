#pragma once

#include <memory>
#include <string>
#include <vector>

#include "client/include/cubind/credentials.h"
#include "client/session/guest_secret.h"
#include "client/transport/grpc_call.h"

namespace cubind {

// Addresses with commas between them. The result has at least one.
absl::StatusOr<std::vector<Address>> ParseAddresses(absl::string_view text);

// Works out the daemon's addresses and opens calls, starting the user's own daemon if need be.
// Immutable.
class Dialer {
 public:
  // As in SessionOptions. The environment is read now.
  Dialer(const std::string& address, bool autostart, Credentials credentials = {});

  absl::StatusOr<std::unique_ptr<GrpcCall>> Open(absl::string_view method, const Address& where,
                                                 absl::string_view route,
                                                 CallDeadline& deadline) const;

  bool Listens(std::chrono::milliseconds silence_limit) const;

  // At least one.
  absl::StatusOr<std::vector<Address>> addresses() const;
  bool is_per_user() const { return named_address_.empty(); }
  bool may_start_daemon() const { return autostart_ && is_per_user(); }

 private:
  const std::string named_address_;
  const bool autostart_;
  const Credentials credentials_;
  const GuestSecret guest_secret_;
  // Tells the user's own daemon where this process would look for toolkits.
  GrpcCall::Metadata metadata_;
};

}  // namespace cubind
