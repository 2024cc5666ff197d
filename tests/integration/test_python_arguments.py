"""What a launch from Python gives the driver. The driver is a mock, and so are the frameworks:
tests/gpu/test_python_launch.py has the real ones."""

import ctypes
import json
import struct

import pytest

from cubind._scalars import pack_scalar
from support.build import BUILD
from support.examples import run_python

# On GPU N, the current stream is 100 + N in PyTorch and 200 + N in CuPy.
PRELUDE = """
import ctypes, sys, cubind
from types import SimpleNamespace as Object

driver = ctypes.CDLL({driver!r})
driver.MockLastLaunch.restype = ctypes.c_char_p

class Tensor:
    def __init__(self, address, gpu, contiguous=True):
        self.is_cuda, self.device = True, Object(index=gpu)
        self.data_ptr, self.is_contiguous = lambda: address, lambda: contiguous
        self.is_conj = self.is_neg = lambda: False

class Array:
    def __init__(self, address, gpu):
        self.data, self.device = Object(ptr=address), Object(id=gpu)
        self.flags = Object(c_contiguous=True)

streams = Object(
    current_stream=lambda gpu: Object(cuda_stream=100 + gpu),
    get_current_stream=lambda gpu: Object(ptr=200 + gpu),
)
sys.modules["torch"] = Object(Tensor=Tensor, cuda=streams)
sys.modules["cupy"] = Object(ndarray=Array, cuda=streams)
result = cubind.compile('extern "C" __global__ void scale(float, void*) {{}}')
assert result.targets == ("sm_90",)

def launch(*arguments, **how):
    try:
        result.kernel("scale")(*arguments, **how)
        print(driver.MockLastLaunch().decode())
    except (TypeError, cubind.Error) as error:
        print(f"{{type(error).__name__}}: {{error}}")
"""


@pytest.fixture
def launches(daemon):
    prelude = PRELUDE.format(driver=str(BUILD / "tests/loader/libcuda.so.1"))
    return lambda *calls: run_python(
        prelude + "".join(f"launch({call})\n" for call in calls), daemon.env
    ).splitlines()


def test_it_launches_on_the_arrays_gpu_and_current_stream(launches):
    cases = {
        "0, 32, 1.5, None": None,
        "(2, 3), 32, 1.5, Tensor(4096, 1)": (1, 101, [2, 3, 32], [1.5, 4096]),
        "1, 1, 2.0, Array(8192, 0)": (0, 200, [1, 1, 1], [2, 8192]),
        "1, 1, 2.0, Array(8192, 1), stream=Object(ptr=7)": (1, 7, [1, 1, 1], [2, 8192]),
        "1, 1, ctypes.c_float(3), None": (0, 0, [1, 1, 1], [3, 0]),
        "1, 1, 2.0, 2**40, device=1, stream=9": (1, 9, [1, 1, 1], [2, 2**40]),
    }
    seen = [json.loads(line) for line in launches(*cases)]
    assert [launch and tuple(launch.values()) for launch in seen] == list(cases.values())


def test_a_wrong_launch_is_refused_with_its_cause(launches):
    cases = {
        "1, 1, 2.0": "TypeError: scale takes 2 arguments, not 1",
        "1, 1, 'two', None": "TypeError: argument 1 of scale: cannot pass a str",
        "1, 1, Array(8, 0), None": "argument 1 of scale: it has 8 bytes, and the parameter 4",
        "1, 1, 2.0, Tensor(8, 0, False)": "argument 2 of scale: the array is not contiguous",
        "1, 1, Array(8, 0), Array(8, 1)": "InvalidRequestError: the arrays are on the GPUs [0, 1]",
        "2**32 + 1, 1, 2.0, None": "InvalidRequestError: grid must be from 0",
        "1, (1, 1, 1, 1), 2.0, None": "InvalidRequestError: block must be one to three",
        "(1, 70000), 1, 2.0, None": "LimitExceededError",
        "1, 1, 2.0, None, stream='a'": "TypeError: stream must be",
    }
    lines = launches(*cases)
    assert len(lines) == len(cases)
    assert [line for line, words in zip(lines, cases.values()) if words not in line] == []


@pytest.mark.parametrize(
    "value, size, expected",
    [
        (True, 1, b"\1"),
        (-(2**31), 4, struct.pack("i", -(2**31))),
        (2**32 - 1, 4, b"\xff" * 4),
        (0.1, 4, struct.pack("f", 0.1)),
        (0.1, 8, struct.pack("d", 0.1)),
        (1 + 2j, 8, struct.pack("ff", 1, 2)),
        (ctypes.c_short(5), None, struct.pack("h", 5)),
    ],
)
def test_a_number_takes_its_parameters_width(value, size, expected):
    assert pack_scalar(value, size) == expected


@pytest.mark.parametrize(
    "value, size", [(2**32, 4), (-129, 1), (1e39, 4), (1.0, 2), (1, 12), (1j, 4), (1, None)]
)
def test_a_number_that_does_not_fit_is_refused(value, size):
    with pytest.raises(TypeError, match="does not fit|give the number a type"):
        pack_scalar(value, size)
