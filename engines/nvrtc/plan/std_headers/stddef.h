#pragma once
// NVRTC has size_t and ptrdiff_t built in. CCCL adds offsetof.
#include <cuda/std/cstddef>

typedef struct {
  long long __max_align_ll;
  alignas(16) long double __max_align_ld;
} max_align_t;
