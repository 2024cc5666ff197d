#pragma once

#include <string>
#include <vector>

#include "engines/nvrtc/plan/nvrtc_options.h"

namespace cubind {

// nvJitLink's options for code that NVRTC has compiled with `options`. With `lto`, the linker is
// what generates the machine code, so it needs every option that shapes that code. Defaults are
// left out, which keeps the link's Key the same with and without them.
std::vector<std::string> LinkOptionsOf(const std::vector<Option>& options, bool lto);

}  // namespace cubind
