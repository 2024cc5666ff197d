#pragma once

#include <grpcpp/server_context.h>

#include <string>

#include "common/base/status.h"
#include "common/plan/key.h"
#include "server/rpc/options.h"
#include "server/rpc/token_table.h"

namespace cubind {

// Who is at the other end of a call.
struct Peer {
  Tenant tenant;
  // The caller's process or host, as in Call::client.
  std::string client;
  // The daemon's own user, or root, on a Unix socket.
  bool owner = false;
  // Known by a token, which may be withdrawn while a stream is open.
  bool revocable = false;
};

// Identifies callers. Each Unix user other than the daemon's is a tenant, and so is each name on a
// token or a certificate. Where TCP demands neither, its callers share the owner's cache, but not
// the owner's rights.
class Authenticator {
 public:
  explicit Authenticator(const DaemonOptions& options)
      : options_(options), tokens_(options.tokens) {}

  // Thread-safe.
  absl::StatusOr<Peer> Identify(const grpc::ServerContext& context);

 private:
  absl::StatusOr<Peer> IdentifyOnTcp(const grpc::ServerContext& context, std::string host);
  absl::StatusOr<std::string> NameOnToken(const grpc::ServerContext& context);

  const DaemonOptions& options_;
  TokenTable tokens_;
};

}  // namespace cubind
