#pragma once

#include <string>

#include "client/shim/job.h"

namespace cubind::shim {

// The cubin, for `arch` and ready to load, of a job that once gave PTX. It calls NVRTC as the
// program does, through the shim, so the cache and the fallback apply.
Expected<std::string> RecompileAsSass(const Job& job, const std::string& arch);

}  // namespace cubind::shim
