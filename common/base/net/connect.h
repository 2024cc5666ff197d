#pragma once

#include <string>

#include "common/base/checked_fd.h"
#include "common/base/net/connection.h"

namespace cubind {

// Each returns a connected, non-blocking socket. The errors are those of Connection::Open.
absl::StatusOr<CheckedFd> ConnectUnix(const std::string& path, Deadline& deadline);
absl::StatusOr<CheckedFd> ConnectTcp(const Address& address, Deadline& deadline);

}  // namespace cubind
