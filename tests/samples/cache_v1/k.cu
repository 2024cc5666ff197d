#include "value.h"
extern "C" __global__ void go(int* out) { *out = VALUE; }
