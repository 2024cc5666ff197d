// Links device code with nvJitLink.
#pragma once

#include "common/plan/engine.h"

namespace cubind::engines::link {

const Engine& GetEngine();

}  // namespace cubind::engines::link
