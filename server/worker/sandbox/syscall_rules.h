#pragma once

#include "server/worker/sandbox/sandbox.h"

namespace cubind {

// The seccomp layer. Any system call that is not on its list fails with EPERM.
absl::Status RestrictSyscalls(const SandboxPolicy& policy);

}  // namespace cubind
