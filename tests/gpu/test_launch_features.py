"""Clusters, cooperative and dependent launch, tensor maps, and the two array protocols."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import cubind
from support.examples import example, run, with_package

pytestmark = pytest.mark.gpu

SOURCE = """
#include <cooperative_groups.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
namespace cg = cooperative_groups;

__device__ void spin() { for (const long long end = clock64() + 100000000; clock64() < end;) {} }
__global__ void narrow(float* out, __half h, __nv_bfloat16 b) { out[0] = h; out[1] = b; }
extern "C" {
__global__ void add(float* x, float by) { x[threadIdx.x] += by; }
__global__ void slow_add(float* x, float by) { spin(); x[threadIdx.x] += by; }
__global__ void slow_double(float* x) { spin(); x[threadIdx.x] *= 2; }
__global__ void twice(float* x) { x[threadIdx.x] *= 2; }
__global__ void count_blocks(int* count, int* seen) {
  if (threadIdx.x == 0) atomicAdd(count, 1);
  cg::this_grid().sync();
  if (threadIdx.x == 0) seen[blockIdx.x] = atomicAdd(count, 0);
}
#if __CUDA_ARCH__ >= 900
__global__ void neighbour(int* out) {
  __shared__ int own;
  own = blockIdx.x;
  const cg::cluster_group cluster = cg::this_cluster();
  cluster.sync();
  const int next = (cluster.block_rank() + 1) % cluster.num_blocks();
  out[blockIdx.x] = *cluster.map_shared_rank(&own, next);
  cluster.sync();
}
__global__ void early(float* x, volatile int* started) {
  asm volatile("griddepcontrol.launch_dependents;");
  spin();
  x[0] = 1;
  x[1] = *started;
}
__global__ void late(float* x, volatile int* started) {
  *started = 1;
  asm volatile("griddepcontrol.wait;" ::: "memory");
  x[0] *= 2;
}
#endif
}"""

# Copies the 4 by 8 tile of floats whose corner is at (row, column).
TILE = """
#include <cuda.h>
extern "C" __global__ void tile(const __grid_constant__ CUtensorMap map, int row, int column,
                                float* out) {
  __shared__ __align__(128) float values[32];
  __shared__ unsigned long long barrier;
  const unsigned to = __cvta_generic_to_shared(values), bar = __cvta_generic_to_shared(&barrier);
  asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(bar) : "memory");
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], 128;" ::"r"(bar) : "memory");
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
               " [%0], [%1, {%2, %3}], [%4];"
               ::"r"(to), "l"(&map), "r"(column), "r"(row), "r"(bar) : "memory");
  for (unsigned done = 0; !done;) {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0;"
                 "selp.u32 %0, 1, 0, p; }" : "=r"(done) : "r"(bar) : "memory");
  }
  for (int i = 0; i < 32; ++i) out[i] = values[i];
}"""


class OnlyInterface:
    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.fixture(scope="module")
def result(gpu, daemon):
    return cubind.Client(daemon.address).compile(SOURCE, name_expressions=["narrow"])


@pytest.fixture(scope="module")
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def hopper(gpu):
    if gpu.compute_capability < 90:
        pytest.skip("needs sm_90 or later")


def loaded(result, *names):
    """Loading a kernel can wait for the GPU, which would hide a missing order between streams."""
    kernels = [result.kernel(name) for name in names]
    for kernel in kernels:
        kernel.max_cooperative_blocks(1)
    return kernels


def test_numbers_are_converted_to_the_parameters_types(result, cupy):
    x = cupy.zeros(2, cupy.float32)
    result.kernel("narrow")(1, 1, x, 3, 1.5)
    result.kernel("add")(1, 2, x, 2)
    assert x.tolist() == [5, 3.5]


@pytest.mark.parametrize("size", [2, 8, 16])
def test_the_blocks_of_a_cluster_read_each_others_shared_memory(result, cupy, gpu, hopper, size):
    if size > 8 and not any(model in gpu.name for model in ("H100", "H200", "B200")):
        pytest.skip("needs a GPU that runs clusters of 16")
    out = cupy.zeros(32, cupy.int32)
    result.kernel("neighbour")(32, 1, out, cluster=size)
    assert out.tolist() == [i - i % size + (i + 1) % size for i in range(32)]


def test_a_cooperative_grid_synchronises_up_to_its_limit(result, cupy):
    kernel = result.kernel("count_blocks")
    blocks = kernel.max_cooperative_blocks(256)
    count, seen = cupy.zeros(1, cupy.int32), cupy.zeros(blocks + 1, cupy.int32)
    kernel(blocks, 256, count, seen, cooperative=True)
    assert seen.tolist() == [blocks] * blocks + [0]
    with pytest.raises(cubind.LimitExceededError, match="must all fit"):
        kernel(blocks + 1, 256, count, seen, cooperative=True)


def test_a_dependent_launch_starts_early_and_still_sees_the_result(result, cupy, hopper):
    early, late = loaded(result, "early", "late")
    with cupy.cuda.Stream(non_blocking=True):
        x, started = cupy.zeros(2, cupy.float32), cupy.zeros(1, cupy.int32)
        early(1, 1, x, started)
        late(1, 1, x, started, dependent_launch=True)
        assert x.tolist() == [2, 1]


@pytest.mark.parametrize("library", ["cupy", "torch"])
@pytest.mark.parametrize("wrap", [lambda array: array, OnlyInterface, OnlyDLPack])
def test_a_tensor_map_copies_a_tile_of_a_strided_matrix(daemon, cupy, hopper, library, wrap):
    matrix = cupy.arange(16 * 32, dtype=cupy.float32).reshape(16, 32)[:, :20]
    given = matrix if library == "cupy" else pytest.importorskip("torch").from_dlpack(matrix)
    out = cupy.empty((4, 8), cupy.float32)
    tile = cubind.Client(daemon.address).compile(TILE).kernel("tile")
    tile(1, 1, cubind.TensorMap(wrap(given), (4, 8)), 3, 16, out)
    assert out.tolist() == [row + [0] * 4 for row in matrix[3:7, 16:].tolist()]


def test_the_array_interfaces_stream_is_ordered_before_and_after(result, cupy):
    slow_add, slow_double, add = loaded(result, "slow_add", "slow_double", "add")
    other = cupy.cuda.Stream(non_blocking=True)
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.zeros(4, cupy.float32)
        slow_add(1, 4, x, 1)
        slow_double(1, 4, OnlyInterface(x), stream=other)
        add(1, 4, x, 1)
        assert x.tolist() == [3] * 4


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_a_dlpack_producers_work_comes_first(result, cupy, library):
    slow_add, twice = loaded(result, "slow_add", "twice")
    module, other = pytest.importorskip(library), cupy.cuda.Stream(non_blocking=True)
    x = cupy.zeros(4, cupy.float32) if module is cupy else module.zeros(4, device="cuda")
    slow_add(1, 4, x, 1)
    twice(1, 2, OnlyDLPack(x[2:]), stream=other)
    other.synchronize()
    assert x.tolist() == [1, 1, 2, 2]


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_a_dlpack_producers_later_work_waits_for_the_kernel(result, cupy, library):
    slow_double, add = loaded(result, "slow_double", "add")
    module, other = pytest.importorskip(library), cupy.cuda.Stream(non_blocking=True)
    with cupy.cuda.Stream(non_blocking=True) if module is cupy else module.cuda.Stream():
        x = cupy.ones(4, cupy.float32) if module is cupy else module.ones(4, device="cuda")
        slow_double(1, 4, OnlyDLPack(x), stream=other)
        add(1, 4, x, 1)
        other.synchronize()
        assert x.tolist() == [3] * 4


def test_an_interface_that_names_no_stream_is_ordered_with_the_default_one(result, cupy):
    slow_add, slow_double, add = loaded(result, "slow_add", "slow_double", "add")
    x, other = cupy.zeros(4, cupy.float32), cupy.cuda.Stream(non_blocking=True)
    wrapped = OnlyInterface(x)
    wrapped.__cuda_array_interface__ |= {"stream": None, "version": 2}
    slow_add(1, 4, x, 1)
    slow_double(1, 4, wrapped, stream=other)
    add(1, 4, x, 1)
    other.synchronize()
    assert x.tolist() == [3] * 4


@pytest.mark.parametrize("wrap", [OnlyInterface, OnlyDLPack])
def test_a_graph_captures_a_launch_with_a_protocols_array(result, wrap):
    torch = pytest.importorskip("torch")
    (add,) = loaded(result, "add")
    x, graph = torch.zeros(2, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        add(1, 2, wrap(x), 1, stream=torch.cuda.current_stream())
    graph.replay()
    assert x.tolist() == [1, 1]


def test_waiting_for_a_kernel_leaves_another_threads_capture_alone(result, cupy):
    (add,) = loaded(result, "add")
    x, y = cupy.zeros(1, cupy.float32), cupy.zeros(1, cupy.float32)
    captured, other = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
    cupy.cuda.Device().synchronize()

    def launch():
        with other:
            add(1, 1, OnlyDLPack(y), 2, stream=other)

    captured.begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
    add(1, 1, x, 1, stream=captured)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(launch).result()
    captured.end_capture().launch()
    assert (x.item(), y.item()) == (1, 2)


@pytest.mark.parametrize("wrap", [OnlyInterface, OnlyDLPack])
def test_managed_memory_is_taken(result, cupy, wrap):
    x = cupy.ndarray(2, cupy.float32, cupy.cuda.malloc_managed(8))
    x[:] = 1
    result.kernel("add")(1, 2, wrap(x), 1)
    assert x.tolist() == [2, 2]


@pytest.mark.parametrize("wrap", [OnlyInterface, OnlyDLPack])
def test_a_protocols_array_chooses_the_gpu(result, cupy, wrap):
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs two GPUs")
    with cupy.cuda.Device(1):
        x = cupy.zeros(2, cupy.float32)
        wrapped = wrap(x)
    result.kernel("add")(1, 2, wrapped, 1)
    assert (x.tolist(), cupy.cuda.Device().id) == ([1, 1], 0)


def test_the_manuals_custom_op_runs_under_torch_compile(daemon, tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "op.py").write_text(example("custom-op"))
    assert run(sys.executable, "op.py", env=with_package(daemon.env), cwd=tmp_path) == "3.0\n"
