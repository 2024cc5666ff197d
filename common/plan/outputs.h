// From what the compiler made to what the caller asked for.
#pragma once

#include "common/plan/limits.h"
#include "common/plan/lineup.h"
#include "cubind/v1/stored.pb.h"

namespace cubind {

// Sets the error from the reply's log and toolkit.
void SetCompileError(v1::Reply& reply);

// Sets the image from `last`, the final step's Entry, and the lowered names and extra outputs from
// `compiled`, that of the request's own source.
absl::Status SetOutputs(const v1::Request& request, const Lineup& lineup, const v1::Entry& compiled,
                        const v1::Entry& last, const Limits& limits, v1::Reply& reply);

}  // namespace cubind
