#pragma once
// NVRTC refuses a declaration of a host function, and the toolkit's <cuda.h> has hundreds. For
// Windows, it defines CUDAAPI, which marks each of them, as __stdcall. Here that makes them device
// functions, which nothing defines.
#include <stdint.h>
#include <stdlib.h>

// CUDA_CB, in the types of callbacks, is __stdcall too, and must be empty. A macro is not expanded
// inside itself, so the argument below stays CUDA_CB there, and becomes __stdcall elsewhere.
#define __stdcall __CUBIND_EXPAND(CUDA_CB)
#define __CUBIND_EXPAND(name) __CUBIND_PASTE(name)
#define __CUBIND_PASTE(name) __CUBIND_IN_##name
#define __CUBIND_IN_CUDA_CB
#define __CUBIND_IN___stdcall __device__

#ifdef _WIN32
#include_next <cuda.h>
#else
#define _WIN32
#include_next <cuda.h>
#undef _WIN32
#endif

#undef __stdcall
#undef CUDAAPI
#undef CUDA_CB
#define CUDAAPI
#define CUDA_CB
