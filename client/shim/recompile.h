#pragma once

#include <string>

#include "client/shim/job.h"

namespace cubind::shim {

// The cubin of a job that once gave PTX: for `arch`, and either relocatable or ready to load. It
// calls NVRTC as the program does, through the shim, so the cache and the fallback apply.
Expected<std::string> RecompileAsSass(const Job& job, const std::string& arch, bool relocatable);

}  // namespace cubind::shim
