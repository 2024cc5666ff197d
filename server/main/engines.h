#pragma once

#include <vector>

#include "server/compile/options.h"
#include "server/compile/tool_registry.h"

namespace cubind {

// The engines that engines/CMakeLists.txt lists, in its order.
std::vector<ServedEngine> AllEngines(const CompilerOptions& options);

}  // namespace cubind
