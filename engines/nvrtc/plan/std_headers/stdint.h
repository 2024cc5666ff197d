#pragma once
// Under NVRTC, CCCL declares the types in the global namespace.
#include <cuda/std/cstdint>

// CCCL lacks these before CUDA 13.
#ifndef SIZE_MAX
#define SIZE_MAX UINT64_MAX
#endif
#ifndef INTPTR_MIN
#define INTPTR_MIN INT64_MIN
#endif
#ifndef INTPTR_MAX
#define INTPTR_MAX INT64_MAX
#endif
#ifndef UINTPTR_MAX
#define UINTPTR_MAX UINT64_MAX
#endif
#ifndef PTRDIFF_MIN
#define PTRDIFF_MIN INT64_MIN
#endif
#ifndef PTRDIFF_MAX
#define PTRDIFF_MAX INT64_MAX
#endif
