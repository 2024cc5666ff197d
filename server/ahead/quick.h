#pragma once

#include "server/compile/compiler.h"

namespace cubind {

// The full result if it is cached, and otherwise one made at the level of Request.job.quick, which
// Reply.quick marks. The level is an option, so a quick result has a Key of its own. A request that
// cannot be compiled quickly is compiled in full. The reply is not counted.
v1::Reply CompileQuickly(Compiler& compiler, const Call& call);

}  // namespace cubind
