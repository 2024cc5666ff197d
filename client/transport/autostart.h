#pragma once

#include <string>

#include "client/transport/byte_stream.h"

namespace cubind {

// Starts the user's own daemon at `address`, unless another process does so first, and connects.
absl::StatusOr<ByteStream> StartDaemon(const Address& address, Patience& patience);

// The `cubind` that belongs to this client, or else the one on PATH. Empty if there is none.
std::string FindDaemonProgram();

// Where a daemon that a client starts writes its log.
std::string DaemonLogFile(const Address& address);

}  // namespace cubind
