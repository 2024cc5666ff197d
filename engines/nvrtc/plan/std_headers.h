// NVRTC has no <stdint.h>, <cmath> or <type_traits>. The files in std_headers/ stand in for them,
// from the last folder on the include path, so that a caller's own come first.
#pragma once

#include "common/base/built_in_folder.h"

namespace cubind {

// The name under which the compiler sees that folder.
inline constexpr char kStdHeaderFolder[] = "__cubind/std";

BuiltInFolder StdHeaders();

}  // namespace cubind
