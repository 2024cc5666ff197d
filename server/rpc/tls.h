#pragma once

#include <grpcpp/security/server_credentials.h>

#include <memory>

#include "common/base/status.h"
#include "server/rpc/options.h"

namespace cubind {

// The TCP listeners' credentials. The certificate files are read again every second.
absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> TcpCredentials(
    const DaemonOptions& options);

}  // namespace cubind
