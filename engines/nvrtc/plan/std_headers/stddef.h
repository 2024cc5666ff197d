#pragma once
// NVRTC has size_t and ptrdiff_t built in. CCCL adds NULL and offsetof.
#include <cuda/std/cstddef>

using ::cuda::std::max_align_t;
