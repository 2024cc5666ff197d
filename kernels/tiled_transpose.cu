// Transposes a row-major matrix through shared memory, in blocks of 16 by 16 threads. A tall matrix
// has more than the 65,535 rows of tiles that a grid's y allows, so launch it on
// `cubind::FoldGrid(column tiles, row tiles)`.
constexpr int kTile = 16;

extern "C" __global__ void tiled_transpose(const float* in, float* out, long long rows,
                                           long long columns) {
  const long long top = (static_cast<long long>(blockIdx.z) * gridDim.y + blockIdx.y) * kTile;
  const long long left = static_cast<long long>(blockIdx.x) * kTile;
  // Folding rounds the grid up. A surplus block leaves as a whole, so none waits at the barrier.
  if (top >= rows) return;

  __shared__ float tile[kTile][kTile + 1];
  if (top + threadIdx.y < rows && left + threadIdx.x < columns) {
    tile[threadIdx.y][threadIdx.x] = in[(top + threadIdx.y) * columns + left + threadIdx.x];
  }
  __syncthreads();
  if (left + threadIdx.y < columns && top + threadIdx.x < rows) {
    out[(left + threadIdx.y) * rows + top + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
  }
}
