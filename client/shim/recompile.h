#pragma once

#include <string>

#include "client/shim/job.h"

namespace cubind::shim {

// Compiles a job that gave PTX again, to a cubin for `arch`. It calls NVRTC as the
// program does, through the shim, so the cache and the fallback apply.
Expected<std::string> RecompileAsSass(const Job& job, const std::string& arch);

}  // namespace cubind::shim
