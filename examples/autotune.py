"""Finds the fastest tile sizes for a matrix multiplication.

    python examples/autotune.py                # Needs a GPU and CuPy.
    python examples/autotune.py --arch sm_90 --compile-only

Every configuration is compiled at once. One that spills registers or needs too much shared memory
is dropped without a launch. The others are checked and timed as their compiles finish.
"""

from __future__ import annotations

import argparse
import itertools
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cubind

# C = A B, for square row-major matrices. A block computes a TILE x TILE piece of C, and each of its
# threads keeps WORK x WORK sums in registers.
SOURCE = """
constexpr int SIDE = TILE / WORK;

extern "C" __global__ void __launch_bounds__(SIDE * SIDE)
matmul(const float* a, const float* b, float* c, int n) {
  __shared__ float a_tile[DEPTH][TILE + 1], b_tile[DEPTH][TILE];
  const int top = blockIdx.y * TILE, left = blockIdx.x * TILE;
  float sums[WORK][WORK] = {};

  for (int start = 0; start < n; start += DEPTH) {
    for (int i = threadIdx.y * SIDE + threadIdx.x; i < TILE * DEPTH; i += SIDE * SIDE) {
      int row = top + i / DEPTH, column = start + i % DEPTH;
      a_tile[i % DEPTH][i / DEPTH] = row < n && column < n ? a[row * n + column] : 0;
      row = start + i / TILE, column = left + i % TILE;
      b_tile[i / TILE][i % TILE] = row < n && column < n ? b[row * n + column] : 0;
    }
    __syncthreads();
#pragma unroll 2
    for (int k = 0; k < DEPTH; ++k) {
#pragma unroll
      for (int y = 0; y < WORK; ++y) {
#pragma unroll
        for (int x = 0; x < WORK; ++x) {
          sums[y][x] += a_tile[k][y * SIDE + threadIdx.y] * b_tile[k][x * SIDE + threadIdx.x];
        }
      }
    }
    __syncthreads();
  }

#pragma unroll
  for (int y = 0; y < WORK; ++y) {
#pragma unroll
    for (int x = 0; x < WORK; ++x) {
      const int row = top + y * SIDE + threadIdx.y, column = left + x * SIDE + threadIdx.x;
      if (row < n && column < n) c[row * n + column] = sums[y][x];
    }
  }
}
"""


class Config(NamedTuple):
    tile: int
    work: int
    depth: int

    def __str__(self) -> str:
        return f"TILE={self.tile:<3} WORK={self.work} DEPTH={self.depth:<2}"

    @property
    def side(self) -> int:
        """A block has this many threads in x and in y."""
        return self.tile // self.work


def configs() -> list[Config]:
    every = map(Config._make, itertools.product((32, 64, 128, 256), (2, 4, 8), (8, 32)))
    return [config for config in every if 64 <= config.side**2 <= 1024]


def candidates(
    sweep: Sequence[Config], arch: str | None
) -> Iterator[tuple[Config, str, cubind.Kernel]]:
    """Yields each configuration that is worth timing, with a description of it and its kernel."""
    requests = [
        cubind.Request(
            SOURCE,
            name="matmul.cu",
            arch=arch,
            options="-Xptxas -v",
            defines={"TILE": config.tile, "WORK": config.work, "DEPTH": config.depth},
        )
        for config in sweep
    ]
    for index, result in cubind.as_completed(requests):
        config = sweep[index]
        if isinstance(result, cubind.CompileError) and "too much shared data" in result.log:
            print(f"{config}  dropped: too much shared memory")
            continue
        if isinstance(result, cubind.Error):
            raise result
        info = result.kernels["matmul"]
        line = f"{config}  {info.registers:>3} registers {info.shared_bytes:>5} B shared"
        if info.spill_store_bytes:
            print(f"{line}  dropped: spills {info.spill_store_bytes} B")
        else:
            yield config, line, result.kernel("matmul")


class Benchmark:
    """Random matrices on the GPU, and their product by NumPy."""

    def __init__(self, size: int) -> None:
        import cupy
        import numpy

        a, b = numpy.random.default_rng(0).random((2, size, size), dtype=numpy.float32)
        self.size, self.expected = size, a @ b
        self.a, self.b = cupy.asarray(a), cupy.asarray(b)

    def milliseconds(self, config: Config, kernel: cubind.Kernel, repeats: int = 10) -> float:
        """The time of one launch. Raises AssertionError if the product is wrong."""
        import cupy
        import numpy

        c = cupy.zeros_like(self.a)
        blocks = -(-self.size // config.tile)
        launch = (blocks, blocks), (config.side, config.side), self.a, self.b, c
        kernel(*launch, numpy.int32(self.size))
        numpy.testing.assert_allclose(c.get(), self.expected, rtol=1e-3, err_msg=str(config))
        start, end = cupy.cuda.Event(), cupy.cuda.Event()
        start.record()
        for _ in range(repeats):
            kernel(*launch, numpy.int32(self.size))
        end.record()
        end.synchronize()
        return float(cupy.cuda.get_elapsed_time(start, end)) / repeats


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--size", type=int, default=2048, help="the side of the matrices")
    parser.add_argument("--arch", help="such as sm_90 (default: this machine's GPU)")
    parser.add_argument("--compile-only", action="store_true", help="launch nothing")
    flags = parser.parse_args()
    sweep = configs()
    if flags.compile_only:
        for _, line, _ in candidates(sweep, flags.arch):
            print(f"{line}  kept")
        return

    benchmark, times = Benchmark(flags.size), {}
    for config, line, kernel in candidates(sweep, flags.arch):
        times[config] = benchmark.milliseconds(config, kernel)
        print(f"{line}  {times[config]:.3f} ms")
    best = min(times, key=times.__getitem__)
    print(f"best: {best}  {2 * flags.size**3 / times[best] / 1e9:.2f} TFLOP/s")


if __name__ == "__main__":
    try:
        main()
    except (cubind.Error, ModuleNotFoundError) as error:
        sys.exit(f"autotune: {error}")
