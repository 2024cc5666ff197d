#pragma once

#include <string>

#include "common/base/net/connection.h"

namespace cubind {

// Starts the user's own daemon at `address`, unless another process does so first, and connects.
absl::StatusOr<Connection> StartDaemon(const Address& address, Deadline& deadline);

// Where a daemon that a client starts writes its log.
std::string DaemonLogFile(const Address& address);

}  // namespace cubind
