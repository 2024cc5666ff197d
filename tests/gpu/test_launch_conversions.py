"""Arguments arrive as the kernel's own conversions would make them, or are refused."""

import pytest

import cubind

pytestmark = pytest.mark.gpu

SOURCE = """
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
typedef float real;
enum class Small : signed char {};
extern "C" {
__global__ void numbers(real* out, real a, __half b, __nv_bfloat16 c, __nv_fp8_e4m3 d,
                        __nv_fp8_e5m2 e, Small f, int3 g, __half2 h) {
  const real all[] = {a, b, c, real(d), real(e), real(int(f)), real(g.z), h.y};
  for (int i = 0; i < 8; ++i) out[i] = all[i];
}
__global__ void rounds_alike(bool* same, double x, __nv_bfloat16 b, __nv_fp8_e4m3 d,
                             __nv_fp8_e5m2 e) {
  *same = b == __double2bfloat16(x) && d.__x == __nv_fp8_e4m3(x).__x &&
          e.__x == __nv_fp8_e5m2(x).__x;
}
__global__ void widen(const __nv_bfloat16* x, real* y) { *y = *x; }
__global__ void widen8(const __nv_fp8_e4m3* x, real* y) { *y = real(*x); }
}"""
OTHER = cubind.LinkInput("source", "other.cu", "__device__ int other;")


@pytest.fixture(scope="module")
def result(gpu, daemon):
    return cubind.Client(daemon.address).compile(SOURCE)


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize(
    "fields", [{}, {"options": "-dlto", "link": [OTHER]}, {"engine": "nvcc"}], ids=str
)
def test_numbers_arrive_in_an_extern_c_kernel(daemon, torch, fields):
    out = torch.zeros(8, device="cuda")
    kernel = cubind.Client(daemon.address).compile(SOURCE, **fields).kernel("numbers")
    kernel(1, 1, out, 1, 2, 3, 4, 5, -6, (0, 0, 7), (0, 8))
    assert out.tolist() == [1, 2, 3, 4, 5, -6, 7, 8]


def test_narrow_floats_are_rounded_as_cuda_rounds_them(result, torch):
    values = [n * 2.0**power for n in range(-56, 57) for power in range(-22, 4)]
    same = torch.zeros(len(values), dtype=torch.bool, device="cuda")
    for index, x in enumerate(values):
        result.kernel("rounds_alike")(1, 1, same[index:], x, x, x, x)
    assert same.all()


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("wrap", [lambda tensor: tensor, OnlyDLPack])
@pytest.mark.parametrize(
    "name, right, wrong",
    [("widen", "bfloat16", "float16"), ("widen8", "float8_e4m3fn", "float8_e5m2")],
)
def test_a_tensors_dtype_must_be_the_pointers(result, torch, wrap, name, right, wrong):
    x, y = torch.full((1,), 1.5, device="cuda"), torch.zeros(1, device="cuda")
    result.kernel(name)(1, 1, wrap(x.to(getattr(torch, right))), y)
    with pytest.raises(TypeError, match=f"points to {wrong}, and the parameter to {right}"):
        result.kernel(name)(1, 1, wrap(x.to(getattr(torch, wrong))), y)
    assert y.item() == 1.5


def test_a_cupy_arrays_dtype_must_be_the_pointers(result):
    cupy = pytest.importorskip("cupy")
    bits, y = cupy.array([0x3FC0], cupy.uint16), cupy.zeros(1, cupy.float32)
    result.kernel("widen")(1, 1, bits, y)
    with pytest.raises(TypeError, match="points to float64"):
        result.kernel("widen")(1, 1, bits, cupy.zeros(1))
    assert y.item() == 1.5


def test_a_jax_array_is_read_only(result, torch, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    numpy = pytest.importorskip("jax.numpy")
    x, y = numpy.full(1, 1.5, numpy.bfloat16), torch.zeros(1, device="cuda")
    result.kernel("widen")(1, 1, x, y)
    with pytest.raises(TypeError, match="read-only"):
        result.kernel("widen")(1, 1, x, numpy.zeros(1, numpy.float32))
    assert y.item() == 1.5
