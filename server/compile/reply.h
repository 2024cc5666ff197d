#pragma once

#include "server/compile/build.h"

namespace cubind {

// Reports a Build that has run.
absl::StatusOr<v1::Reply> MakeReply(const Call& call, const Lineup& lineup, const Build& build,
                                    const Limits& limits);

}  // namespace cubind
