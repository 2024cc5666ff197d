#pragma once

#include "common/plan/program_call.h"

namespace cubind::shim {

// Writes the files that the call would have written, each atomically, and then its messages.
absl::Status Replay(const ProgramCall& call, const v1::Reply& reply);

}  // namespace cubind::shim
