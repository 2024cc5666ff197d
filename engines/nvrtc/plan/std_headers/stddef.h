#pragma once
// NVRTC has size_t and ptrdiff_t built in. CCCL adds offsetof.
#include <cuda/std/cstddef>

// As wide as a pointer, which matters in a call of printf.
#undef NULL
#define NULL 0L

typedef struct {
  long long __max_align_ll;
  alignas(16) long double __max_align_ld;
} max_align_t;
