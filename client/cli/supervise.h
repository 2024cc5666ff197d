// Runs a command as if it had been started in this process's place.
#pragma once

#include <string>
#include <vector>

#include "common/base/status.h"

namespace cubind {

// Starts the command, which is looked for on PATH and inherits everything. Passes it the signals
// that this process is sent and it is not, and returns its wait status. Call it before any thread
// is started.
//
// A command that cannot be started says why and exits as in a shell, with 127 or 126.
absl::StatusOr<int> Supervise(const std::vector<std::string>& command);

// The exit code in a wait status. If a signal ended the command, that signal ends this process.
int EndLike(int wait_status);

}  // namespace cubind
