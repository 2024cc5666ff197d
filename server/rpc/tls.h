#pragma once

#include <grpcpp/security/server_credentials.h>

#include <memory>

#include "common/base/status.h"
#include "server/rpc/options.h"

namespace cubind {

// What secures the TCP listeners. New connections use the files as they were a second ago at most.
absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> TcpCredentials(
    const DaemonOptions& options);

}  // namespace cubind
