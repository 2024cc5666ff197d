// y = a * x + y in half precision, rounded once. It is a template, so it is found by a name
// expression such as `kernels::half_axpy<__half, 4>`.
#include <cuda_fp16.h>

namespace kernels {

// Each block covers `kPerThread * blockDim.x` elements.
template <typename T, int kPerThread>
__global__ void half_axpy(T a, const T* x, T* y, long long n) {
  long long i = static_cast<long long>(blockIdx.x) * blockDim.x * kPerThread + threadIdx.x;
#pragma unroll
  for (int step = 0; step < kPerThread; ++step, i += blockDim.x) {
    if (i < n) y[i] = __hfma(a, x[i], y[i]);
  }
}

}  // namespace kernels
