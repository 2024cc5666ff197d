// Two kernels, one with shared memory, and a function that is not a kernel.
__device__ __noinline__ float twice(float x) { return 2 * x; }

extern "C" __global__ void scale(float* p) { p[threadIdx.x] = twice(p[threadIdx.x]); }

template <int N>
__global__ void reverse(float* p) {
  __shared__ float tile[N];
  tile[threadIdx.x] = p[threadIdx.x];
  __syncthreads();
  p[threadIdx.x] = tile[N - 1 - threadIdx.x];
}
template __global__ void reverse<100>(float*);
