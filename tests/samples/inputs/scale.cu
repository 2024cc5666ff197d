#include <factor.h>

template <typename T>
__global__ void scale(T* x) {
  x[blockIdx.x * BLOCK + threadIdx.x] *= FACTOR;
}
