#pragma once

#include <string>

#include "client/cli/run_summary.h"

namespace cubind {

// The job's timeline in the Trace Event Format, which Perfetto opens. Each process has a track, and
// one more for each request that overlaps its others. Each of the daemon's workers has one.
std::string TraceJson(const RunSummary& summary);

}  // namespace cubind
