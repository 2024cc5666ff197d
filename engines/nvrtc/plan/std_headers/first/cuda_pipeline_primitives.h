#pragma once
#include <cubind/toolkit_helpers.h>
#include_next <cuda_pipeline_primitives.h>
