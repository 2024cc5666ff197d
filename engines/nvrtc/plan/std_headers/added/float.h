#pragma once
#include <cuda/std/cfloat>
#ifndef FLT_RADIX
#include_next <float.h>
#endif
