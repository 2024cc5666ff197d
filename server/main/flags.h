#pragma once

#include <vector>

#include "common/base/flags/flags.h"
#include "server/rpc/options.h"

namespace cubind {

std::vector<Flag> DaemonFlags(DaemonOptions& options);

}  // namespace cubind
