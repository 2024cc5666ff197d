// Runs nvcc and its host compiler, a whole call at a time.
#pragma once

#include "common/plan/engine.h"

namespace cubind::engines::nvcc {

const Engine& GetEngine();

}  // namespace cubind::engines::nvcc
