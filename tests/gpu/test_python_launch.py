"""The Python package's kernels on CuPy arrays and PyTorch tensors, and the manual's examples."""

import ctypes
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

import cubind
from support.examples import example, run_python

pytestmark = pytest.mark.gpu

SOURCE = """
#include <cuda_fp16.h>
struct Pair { int a; double b; };
__device__ int shared_state;
extern "C" {
__global__ void add(float* x, float by) { x[threadIdx.x] += by; }
__global__ void scalars(double* out, bool b, signed char c, short s, unsigned u, long long l,
                        float f, double d, __half h, float2 z, Pair p, const int* null) {
  const double all[] = {1.0 * b, 1.0 * c, 1.0 * s, 1.0 * u, 1.0 * l, f, d, __half2float(h), z.x,
                        z.y, 1.0 * p.a, p.b, 1.0 * (null == nullptr)};
  for (int i = 0; i < 13; ++i) out[i] = all[i];
}
__global__ void shape(int* out) {
  const unsigned all[] = {gridDim.x, gridDim.y, gridDim.z, blockDim.x, blockDim.y, blockDim.z};
  for (int i = 0; i < 6; ++i) out[i] = all[i];
}
__global__ void through_shared(int* out, int last) {
  extern __shared__ volatile int room[];
  room[last] = 7;
  *out = room[last];
}
__global__ void set_state(int value) { shared_state = value; }
__global__ void get_state(int* out) { *out = shared_state; }
}"""


@pytest.fixture(scope="module")
def result(gpu, daemon):
    return cubind.Client(daemon.address).compile(SOURCE)


@pytest.fixture(scope="module")
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize(
    "name, module", [("cupy", "cupy"), ("pytorch", "torch"), ("cuda-core", "cuda.core")]
)
def test_the_manuals_example_runs(name, module, daemon, tmp_path):
    pytest.importorskip(module)
    run_python(example(name), daemon.env, tmp_path)


def test_every_kind_of_scalar_arrives(result, cupy):
    import numpy

    class Pair(ctypes.Structure):
        _fields_ = [("a", ctypes.c_int), ("b", ctypes.c_double)]

    out = cupy.zeros(13)
    integers = [True, -3, -300, 2**32 - 1, -(2**40)]
    others = [0.5, 0.1, numpy.float16(1.5), 2 + 3j, Pair(4, 5.5), None]
    result.kernel("scalars")(1, 1, out, *integers, *others)
    assert out.tolist() == [*integers, 0.5, 0.1, 1.5, 2, 3, 4, 5.5, 1]


def test_grid_block_and_shared_memory_are_as_given(result, cupy):
    out = cupy.zeros(6, cupy.int32)
    result.kernel("shape")((2, 3, 4), (5, 6), out)
    result.kernel("shape")(0, 1, out)
    assert out.tolist() == [2, 3, 4, 5, 6, 1]
    result.kernel("through_shared")(1, 1, out, 15_000, shared_bytes=60_004)
    assert out[0] == 7


def test_kernels_of_one_result_share_its_variables(result, cupy):
    out = cupy.zeros(1, cupy.int32)
    result.kernel("set_state")(1, 1, 11)
    result.kernel("get_state")(1, 1, out)
    assert out[0] == 11


# A graph captures only what is queued on its stream, and runs nothing until it is replayed.
def test_it_launches_on_pytorchs_current_stream(result, torch):
    x = torch.zeros(4, device="cuda")
    add = result.kernel("add")
    add(1, 4, x, 1.0)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        add(1, 2, x[2:], 10.0)
        add(1, 1, x.data_ptr(), 20.0, stream=torch.cuda.current_stream())
    assert x.tolist() == [1, 1, 1, 1]
    graph.replay()
    assert x.tolist() == [21, 1, 11, 11]


def test_it_launches_on_cupys_current_stream(result, cupy):
    x = cupy.zeros(4, cupy.float32)
    add = result.kernel("add")
    add(1, 4, x, 1.0)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        add(1, 2, x[2:], 10.0)
        add(1, 1, x.data.ptr, 20.0, stream=stream)
        graph = stream.end_capture()
        assert x.tolist() == [1, 1, 1, 1]
        graph.launch()
        assert x.tolist() == [21, 1, 11, 11]


def test_a_thread_with_no_context_loads_and_launches_a_pickled_result(result, torch):
    x = torch.zeros(2, device="cuda")
    add = pickle.loads(pickle.dumps(result)).kernel("add")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: add(1, 2, x, 1.0), range(8)))
    assert x.tolist() == [8, 8]


def test_it_launches_on_the_arrays_gpu(result, torch):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    x = torch.zeros(2, device="cuda:1")
    result.kernel("add")(1, 2, x, 1.0)
    assert (x.tolist(), torch.cuda.current_device()) == ([1, 1], 0)


def test_wrong_arguments_are_refused_before_the_gpu_sees_them(result, torch, cupy):
    add, x = result.kernel("add"), torch.zeros(4, device="cuda")
    for arguments, why in [
        ((x,), "takes 2 arguments, not 1"),
        ((x.cpu(), 1.0), "argument 1 of add: the tensor is on cpu"),
        ((x[::2], 1.0), "not contiguous"),
        ((cupy.zeros(4, cupy.float32)[::2], 1.0), "not contiguous"),
        ((x, bytes(8)), "argument 2 of add: it has 8 bytes, and the parameter 4"),
        ((0.5, 1.0), "argument 1 of add: the float 0.5 does not fit"),
    ]:
        with pytest.raises(TypeError, match=why):
            add(1, 2, *arguments)
    with pytest.raises(cubind.InvalidRequestError, match="no kernel 'absent'"):
        result.kernel("absent")(1, 1)
    assert x.tolist() == [0, 0, 0, 0]


def test_the_fallback_builds_for_this_gpu(cupy, kernel, tmp_path):
    built = cubind.Client(f"unix:{tmp_path}/none", fallback=True).compile(kernel(7))
    out = cupy.zeros(1, cupy.int32)
    built.kernel("go")(1, 1, out)
    assert (built.in_process, out.item()) == (True, 7)
