// Assembles PTX with ptxas.
#pragma once

#include "common/plan/engine.h"

namespace cubind::engines::ptxas {

const Engine& GetEngine();

}  // namespace cubind::engines::ptxas
