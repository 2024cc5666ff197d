#pragma once

#include "server/rpc/options.h"

namespace cubind {

// Makes this process the daemon, and returns its exit code.
int RunDaemon(DaemonOptions options);

// Prints a failure to start, and returns the exit code for it.
int ReportFailure(const absl::Status& status);

}  // namespace cubind
