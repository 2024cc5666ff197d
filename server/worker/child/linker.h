#pragma once

#include <string>

#include "common/base/status.h"
#include "cubind/v1/worker.pb.h"

namespace cubind {

// Links device code with the nvJitLink at `library`. An input that does not link is a failed
// Entry, with the linker's log.
absl::StatusOr<v1::Entry> Link(const std::string& library, const v1::LinkJob& job);

}  // namespace cubind
