#pragma once

#include "server/worker/sandbox/sandbox.h"

namespace cubind {

// The Landlock layer: no writes outside the scratch folder, and no other reads but of the Tool,
// libraries and the process's own part of /proc. Landlock also shields other processes from ptrace
// and, in later versions, from signals.
absl::Status RestrictFiles(const SandboxPolicy& policy, int landlock_version);

}  // namespace cubind
