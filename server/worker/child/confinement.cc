#include "server/worker/child/confinement.h"

#include <unistd.h>

#include "server/worker/sandbox/sandbox.h"
#include "server/worker/worker.h"

namespace cubind {

absl::Status Confine(const ToolkitFiles& toolkit) {
#ifndef CUBIND_SANITIZED
  // Standard error is the daemon's log, and a dying compiler may quote the source.
  dup2(STDOUT_FILENO, STDERR_FILENO);
#endif
  if (toolkit.nvrtc.empty()) return EnterSandbox({.program = toolkit.packer});
  SandboxPolicy policy{.libraries = {toolkit.nvjitlink}};
  if (!IsPackingProgram(toolkit.packer)) policy.libraries.push_back(toolkit.packer);
  return EnterSandbox(policy);
}

}  // namespace cubind
