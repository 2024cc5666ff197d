// y = a * x + y, with one thread for each element.
extern "C" __global__ void saxpy(float a, const float* x, float* y, int n) {
  const long long i = static_cast<long long>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i] + y[i];
}
