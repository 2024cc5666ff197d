#pragma once

#include <string>

#include "client/include/cubind/credentials.h"
#include "common/base/net/connection.h"

namespace cubind {

// Fills the empty fields from the environment, and makes the paths absolute.
Credentials CompleteCredentials(Credentials given);

// Starts TLS on a new connection if the credentials ask for it, and returns the token to send,
// which may be empty. It reads the files anew each time. A Unix socket needs neither.
absl::StatusOr<std::string> Authenticate(Connection& connection, const Address& where,
                                         const Credentials& credentials, Deadline& deadline);

}  // namespace cubind
