#pragma once
#include <cubind/toolkit_helpers.h>
#include_next <cuda_awbarrier_primitives.h>
