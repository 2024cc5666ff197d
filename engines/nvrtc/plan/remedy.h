#pragma once

#include <string>

#include "common/plan/plan.h"

namespace cubind {

// Engine::Remedy for NVRTC: names the nvcc engine if the source needs a host compiler.
std::string RemedyForHostCode(const Plan& plan, absl::string_view log);

}  // namespace cubind
