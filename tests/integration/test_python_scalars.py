"""Numbers are converted to their parameter's type, or refused. The names and the PTX are the real
compiler's, and the driver is a stand-in."""

import ctypes
import math
import pickle
import random
import struct

import numpy
import pytest

import cubind
from cubind._scalars import Kind, pack_scalar, struct_code
from support.launches import Launcher

PARAMETERS = "float a, int b, double c, long long d, float* e, Color f"
SOURCE = f"""
enum Color {{ kRed }};
extern "C" __global__ void plain({PARAMETERS}) {{}}
namespace space {{ template <class T, int N> __global__ void named({PARAMETERS}) {{}} }}"""
SIZES = [4, 4, 8, 8, 8, 4]
NAMED = "space::named<void (*)(int, float), 3>"
LINKED = [cubind.LinkInput("source", "other.cu", "__device__ int other() { return 1; }")]


def packed(outcome):
    (launch,) = outcome
    return bytes.fromhex("".join(launch["arguments"]))


@pytest.fixture(scope="module")
def client(daemon):
    return cubind.Client(daemon.address)


def assert_converts_and_refuses(launcher):
    calls = ["k(1, 1, 2, 3.0, True, numpy.int8(-5), 64, 1)"]
    calls += ["k(1, 1, 2, 3, 1, -5, Array(64), 1)", "k(1, 1, 2, 3.0, 1, -5, Array(64), 1)"]
    calls += ["k(1, 1, numpy.int32(2), numpy.int64(3), ctypes.c_float(1), -5, 64, 1)"]
    expected = struct.pack("=fidqQi", 2, 3, 1, -5, 64, 1)
    assert [packed(outcome) for outcome in launcher.run(calls * 2)] == [expected] * 8
    launcher.assert_refuses(
        {
            "k(1, 1, 2, 2.5, 0, 0, 0, 0)": "the float 2.5 does not fit",
            "k(1, 1, 2, 2**32, 0, 0, 0, 0)": "the int 4294967296 does not fit",
            "k(1, 1, 1e39, 0, 0, 0, 0, 0)": "does not fit a float of 4 bytes",
            "k(1, 1, 2, 0, 1j, 0, 0, 0)": "the complex 1j does not fit a float of 8 bytes",
            "k(1, 1, 2, 0, Tensor(8), 0, 0, 0)": "it is an array, and the parameter a number",
            "k(1, 1, 2, 0, 0, 0, 0.5, 0)": "the float 0.5 does not fit",
            "k(1, 1, 2, 0, 0, 0, 0, 0.5)": "the float 0.5 does not fit an integer of 4 bytes",
            "k(1, 1, 2, 0)": "takes 6 arguments, not 2",
        }
    )


@pytest.mark.parametrize(
    "name, reported, fields",
    [
        ("plain", True, {}),
        ("plain", False, {}),
        (NAMED, True, {}),
        (NAMED, False, {}),
        ("plain", True, {"format": "ptx"}),
        ("plain", True, {"arch": "sm_100,sm_90"}),
        ("plain", True, {"link": LINKED}),
        ("plain", True, {"engine": "nvcc", "name_expressions": []}),
    ],
)
def test_types_come_from_the_name_or_the_ptx(client, name, reported, fields):
    result = client.compile(SOURCE, **{"arch": "sm_90", "name_expressions": [NAMED], **fields})
    assert result.outputs == {}
    assert_converts_and_refuses(Launcher(result, name, SIZES, reported))


def test_types_come_from_a_source_that_is_ptx(client):
    ptx = client.compile(SOURCE, arch="sm_90", format="ptx").image.rstrip(b"\0")
    ptx += b"// .entry plain(.param .u32 a, .param .u32 b)\n"
    result = client.compile(ptx, arch="sm_90", name="k.ptx")
    assert_converts_and_refuses(Launcher(result, "plain", SIZES))


def test_a_result_keeps_only_the_declarations_of_its_ptx(client):
    result = client.compile(SOURCE + "__global__ void none() {}", arch="sm_90")
    assert pickle.dumps(result).count(b".entry") == 2
    assert b"ret;" not in pickle.dumps(result)


def test_without_types_a_number_keeps_its_kind(client):
    result = client.compile(SOURCE, arch="sm_90", options=["-dlto"], link=LINKED)
    (outcome,) = Launcher(result, "plain", SIZES).run(["k(1, 1, 2.0, 3, 1.0, -5, 64, 1)"])
    assert packed(outcome) == struct.pack("=fidqQi", 2, 3, 1, -5, 64, 1)
    typed = "numpy.float32(2), ctypes.c_int(3), bytes(8), bytes(8), None, bytes(4)"
    done, refused = Launcher(result, "plain", SIZES, False).run([f"k(1, 1, {typed})", "k(1, 1, 2)"])
    assert packed(done) == struct.pack("=fi28x", 2, 3)
    assert "give the number a type" in refused


def test_a_mangled_name_also_tells_bools_halves_and_pairs(client):
    parameters = "unsigned, signed char, bool, __half, __nv_bfloat16, float2, C"
    source = f"""
        #include <cuda_bf16.h>
        #include <cuda_fp16.h>
        #include <cuda/std/complex>
        using C = cuda::std::complex<double>;
        __global__ void named({parameters}) {{}}
        extern "C" __global__ void plain(__half) {{}}"""
    result = client.compile(source, arch="sm_90", name_expressions=["named"])
    named = Launcher(result, "named", [4, 1, 1, 2, 2, 8, 16])
    (outcome,) = named.run(["k(1, 1, 2**32 - 1, -128, 1, 2, 1.5, 1 + 2j, 3j)"])
    assert packed(outcome) == struct.pack("=Ib?eH2f2d", 2**32 - 1, -128, 1, 2, 0x3FC0, 1, 2, 0, 3)
    named.assert_refuses(
        {
            "k(1, 1, 2**32, 0, 0, 0, 0, 0, 0)": "does not fit an unsigned integer of 4 bytes",
            "k(1, 1, 0, 256, 0, 0, 0, 0, 0)": "256 does not fit a signed integer of 1 bytes",
            "k(1, 1, 0, 0, 2, 0, 0, 0, 0)": "2 does not fit a bool",
            "k(1, 1, 0, 0, 0, 70000, 0, 0, 0)": "70000 does not fit a float of 2 bytes",
            "k(1, 1, 0, 0, 0, 0, 3.4e38, 0, 0)": "does not fit a bfloat16",
            "k(1, 1, 0, 0, 0, 0, 0, 2.0, 0)": "pass a complex number",
        }
    )
    Launcher(result, "plain", [2]).assert_refuses(
        {"k(1, 1, 2)": "RuntimeWarning: the int 2 is passed as", "k(1, 1, 2.0)": "pass a NumPy"}
    )


@pytest.mark.parametrize(
    "value, size, kind, expected",
    [
        (True, 1, Kind.UNKNOWN, b"\1"),
        (2**32 - 1, 4, Kind.INTEGER, b"\xff" * 4),
        (-1, 4, Kind.UNSIGNED, b"\xff" * 4),
        (2**32 - 1, 4, Kind.SIGNED, b"\xff" * 4),
        (-1, 16, Kind.STRUCT, b"\xff" * 16),
        (0.1, 4, Kind.STRUCT, struct.pack("f", 0.1)),
        (1 + 2j, 8, Kind.STRUCT, struct.pack("ff", 1, 2)),
        (ctypes.c_short(5), None, Kind.UNKNOWN, struct.pack("h", 5)),
        (numpy.int32(-1), 4, Kind.UNSIGNED, b"\xff" * 4),
        (numpy.uint16(0x3FC0), 2, Kind.BFLOAT16, b"\xc0\x3f"),
        (numpy.float16(1.5), 2, Kind.BFLOAT16, b"\xc0\x3f"),
        (-0.0, 2, Kind.BFLOAT16, b"\0\x80"),
        (math.inf, 2, Kind.BFLOAT16, b"\x80\x7f"),
        (2.0**-133, 2, Kind.BFLOAT16, b"\1\0"),
        (1 + 2**-8, 2, Kind.BFLOAT16, b"\x80\x3f"),  # A tie goes to the even neighbour.
        (1 + 2**-8 + 2**-40, 2, Kind.BFLOAT16, b"\x81\x3f"),  # Rounding twice would make it a tie.
    ],
)
def test_a_value_gets_these_bytes(value, size, kind, expected):
    assert pack_scalar(value, size, kind) == expected


def test_the_quick_way_of_packing_agrees_with_the_careful_one():
    draw = random.Random(16)
    edges = [sign * 2**bits + step for bits in range(66) for sign in (1, -1) for step in (-1, 0)]
    values = [True, False, 0.5, 1e39, -0.0, math.inf, 2**1024, *edges, *map(float, edges[::7])]
    for dtype in "bBhHiIqQefd":
        values += list(numpy.frombuffer(draw.randbytes(64), dtype))
    quick = 0
    for kind in Kind:
        for size in {Kind.BOOL: [1], Kind.FLOAT: [2, 4, 8]}.get(kind, [1, 2, 4, 8, 16]):
            for value in values:
                code = struct_code(type(value), size, kind)
                if code is None or value != value:
                    continue
                try:
                    expected = struct.pack("=" + code, value)
                except (struct.error, OverflowError):
                    continue
                assert pack_scalar(value, size, kind) == expected, (value, size, kind)
                quick += 1
    assert quick > 1000
