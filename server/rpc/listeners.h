#pragma once

#include <grpcpp/security/server_credentials.h>

#include <memory>
#include <vector>

#include "common/base/net/address.h"
#include "common/base/status.h"
#include "server/rpc/options.h"
#include "server/rpc/unix_listener.h"

namespace cubind {

// Where the daemon will listen.
struct Listeners {
  // Each Unix address here has its listener in `sockets`, in the same order.
  std::vector<Address> addresses;
  std::vector<std::unique_ptr<UnixListener>> sockets;
  mode_t socket_mode = 0;
};

// Checks the flags, and claims the Unix sockets. AlreadyExists if another daemon serves one.
absl::StatusOr<Listeners> ClaimListeners(const DaemonOptions& options);

// The TCP listeners' credentials. The certificate files are read again every second.
absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> TcpCredentials(
    const DaemonOptions& options);

}  // namespace cubind
