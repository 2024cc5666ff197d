// Compiles CUDA C++ with libnvrtc.
#pragma once

#include "common/plan/engine.h"

namespace cubind::engines::nvrtc {

const Engine& GetEngine();

}  // namespace cubind::engines::nvrtc
