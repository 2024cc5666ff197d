#pragma once

#include <functional>

#include "server/rpc/options.h"

namespace cubind {

// Serves until SIGTERM, SIGINT, a Stop call or --idle-exit, and then finishes the work in hand.
// Calls `ready` once clients can connect and --warm is done. Call it before the process has any
// other thread.
absl::Status Serve(const DaemonOptions& options, const std::function<void()>& ready);

}  // namespace cubind
