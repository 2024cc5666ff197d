#pragma once

#include <chrono>

#include "server/compile/compiler.h"

namespace cubind {

// The load on the workers, and the counts and caches of one tenant or, with null, of all.
v1::StatsReply StatsOf(Compiler& compiler, const Tenant* tenant);

// About how long it takes for half of the queue to be served.
std::chrono::milliseconds TimeToRetry(const Services& services);

}  // namespace cubind
