#pragma once

#include <string>

#include "common/plan/key.h"
#include "common/status.h"
#include "server/rpc/options.h"

namespace cubind {

// Who is at the other end of a call.
struct Peer {
  Tenant tenant;
  // As in Call.
  std::string client;
  // The daemon's own user, or root, on a Unix socket.
  bool owner = false;
};

// `name` is gRPC's for the connection. Each other Unix user is a tenant. A TCP caller who gives no
// credentials shares the owner's cache, but not the owner's rights.
absl::StatusOr<Peer> IdentifyPeer(const std::string& name, const DaemonOptions& options);

}  // namespace cubind
