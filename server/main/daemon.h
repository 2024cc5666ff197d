#pragma once

#include <functional>
#include <vector>

#include "common/base/flags/flags.h"
#include "server/rpc/options.h"

namespace cubind {

// The defaults of the flags. Those for memory are lowered to fit the cgroup's limit.
DaemonOptions DefaultOptions();

std::vector<Flag> DaemonFlags(DaemonOptions& options);

// Makes this process the daemon, and returns its exit code.
int RunDaemon(DaemonOptions options);

// Prints a failure to start, and returns the exit code for it.
int ReportFailure(const absl::Status& status);

// Serves until SIGTERM, SIGINT, a Stop call or --idle-exit, and then finishes the work in hand.
// Calls `ready` once clients can connect and --warm is done. Call it before the process has any
// other thread.
absl::Status Serve(const DaemonOptions& options, const std::function<void()>& ready);

}  // namespace cubind
