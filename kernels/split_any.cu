// Whether any of `n` bools is true, in two stages. Launch `any_of_splits` with one block for each
// split, then `any_of_all` on its output with one block.

// The last splits reach past the end. That padding is `false`, which cannot change the answer, and
// it is never widened to another type, in which a fill value might not read as false.
__device__ inline bool any_in_block(const bool* values, long long begin, long long end,
                                    long long n) {
  bool found = false;
  for (long long i = begin + threadIdx.x; i < end; i += blockDim.x) {
    const bool value = i < n ? values[i] : false;
    found = found || value;
  }
  return __syncthreads_or(found) != 0;
}

extern "C" __global__ void any_of_splits(const bool* values, long long n, bool* partial) {
  const long long length = (n + gridDim.x - 1) / gridDim.x;
  const long long begin = blockIdx.x * length;
  const bool found = any_in_block(values, begin, begin + length, n);
  if (threadIdx.x == 0) partial[blockIdx.x] = found;
}

extern "C" __global__ void any_of_all(const bool* partial, long long splits, bool* result) {
  const bool found = any_in_block(partial, 0, splits, splits);
  if (threadIdx.x == 0) *result = found;
}
