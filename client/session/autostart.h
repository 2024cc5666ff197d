#pragma once

#include <string>
#include <vector>

#include "common/base/net/connection.h"

namespace cubind {

// The address of the user's own daemon. It is PerUserAddress, unless no daemon is there and this
// process has handicaps. A daemon that it starts inherits those, and so gets an address that only
// processes with the same handicaps use.
absl::StatusOr<Address> OwnDaemonAddress();

// The addresses that exist for daemons with handicaps, beside PerUserAddress.
std::vector<Address> HandicappedDaemonAddresses();

// Starts the user's own daemon, unless another process does so first, and connects.
absl::StatusOr<Connection> StartDaemon(Deadline& deadline);

// Where a daemon that a client starts writes its log.
std::string DaemonLogFile(const Address& address);

}  // namespace cubind
