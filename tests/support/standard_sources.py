"""Device code that nvcc takes and plain NVRTC does not. Each static_assert holds under nvcc."""

C_HEADERS = """
#include <float.h>
#include <inttypes.h>
#include <iso646.h>
#include <limits.h>
#include <malloc.h>
#include <math.h>
#include <memory.h>
#include <stdalign.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>
#include <time.h>
#include <cfloat>
#include <cinttypes>
#include <cstdarg>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <initializer_list>
#include <new>
static_assert(RAND_MAX == INT_MAX and EXIT_FAILURE == 1 and FP_ZERO == 2 and MAXFLOAT == FLT_MAX);
static_assert(LONG_MAX == INT64_MAX && ULONG_MAX == UINT64_MAX && M_PIf == 3.14159265f);
static_assert(sizeof(PRIu64) == 3 && PRIx64[0] == 'l' && sizeof(PRId32) == 2);
__global__ void copy(char* to, const char* from, ssize_t size, ulong* out, std::time_t) {
  char* heap = static_cast<char*>(std::malloc(size));
  std::memset(heap, 0, size);
  memcpy(to, size < 8 ? heap : from, size);
  free(heap);
  *out = std::abs(size) + std::clock();
  printf("%" PRId64 "\\n", int64_t{size});
}
"""

CPP_HEADERS = """
#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <functional>
#include <iterator>
#include <numeric>
#include <optional>
#include <ratio>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
static_assert(std::gcd(12, 18) == 6 && std::max({1, 3, 2}) == 3);
__global__ void mix(float* out, std::index_sequence<2>) {
  const float row[] = {out[0], out[1], std::sqrt(out[2])};
  float low = std::min(row[0], row[1]), high = std::pow(*std::begin(row), 2.f);
  out[0] = std::clamp(std::move(low), 0.f, std::abs(high)) + std::size(row);
}
"""

# CCCL declares these types itself, so the order of the includes must not matter.
INTEGER_INCLUDES = {
    "ours": "#include <cstdint>\n#include <cuda/std/cstdint>\n",
    "cccl": "#include <cuda/std/cstdint>\n#include <cstdint>\n",
}
INTEGERS = """
template <class A, class... B>
constexpr bool same = false;
template <class A>
constexpr bool same<A> = true;
template <class A, class... B>
constexpr bool same<A, A, B...> = same<A, B...>;
static_assert(same<long, int64_t, std::int64_t, cuda::std::int64_t, intptr_t, intmax_t,
                   int_fast16_t, int_fast32_t, int_fast64_t, int_least64_t,
                   cuda::std::int_fast16_t>);
static_assert(same<size_t, uint64_t, std::uint64_t, cuda::std::uint64_t, uintptr_t, uintmax_t,
                   uint_fast16_t, uint_fast32_t, uint_fast64_t, uint_least64_t>);
static_assert(same<long, decltype(INT64_MIN), decltype(INT64_C(1)), decltype(INTPTR_MAX)>);
static_assert(same<size_t, decltype(SIZE_MAX), decltype(UINT64_C(1)), decltype(UINT_FAST16_MAX)>);
static_assert(same<int, decltype(UINT8_C(1))> && same<signed char, int8_t, int_fast8_t>);
#if UINT64_C(1) << 63 != -(INT64_MIN + 1) + UINT64_C(1) || INT_FAST32_MAX != INT64_MAX
#error the macros must work in the preprocessor
#endif
__global__ void pick(const int64_t* from, cuda::std::uint64_t* to, uintptr_t) { *to = *from; }
"""

TENSOR_MAP = """
#include <cuda.h>
#include <cuda/std/cfloat>
#ifdef _WIN32
#error this is not Windows
#endif
static_assert(sizeof(CUtensorMap) == 128 && alignof(CUtensorMap) >= 64 && CUDA_VERSION >= 12000);
static_assert(DBL_EPSILON == 0x1p-52);
__global__ void load(const __grid_constant__ CUtensorMap map, CUdeviceptr, cuuint64_t* out) {
  *out = reinterpret_cast<uint64_t>(&map) + CU_TENSOR_MAP_SWIZZLE_128B;
}
"""

NO_INCLUDES = """
typedef unsigned long long uint64_t;  // nvcc declares only the signed ones.
__global__ void scale(float* out, uint count, ushort step, int64_t first, uint64_t) {
  cudaGridDependencySynchronize();
  const std::size_t at = first + step * std::min<uint>(count, INT_MAX) + offsetof(int2, y);
  out[at] = std::is_same<ulong, size_t>::value ? std::sqrt(out[0]) * M_PI : NAN + INFINITY;
  cudaTriggerProgrammaticLaunchCompletion();
}
"""
