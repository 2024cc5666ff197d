"""Unmodified CuPy, PyTorch and cuda.core scripts under `cubin run`."""

import importlib.util
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import shim
from support.cli import Cubin

pytestmark = pytest.mark.gpu

# Runs a script, and then lists the libraries that matter on stderr.
RUN_AND_LIST = """
import atexit, runpy, sys
def list_libraries():
    paths = {line.split()[-1] for line in open("/proc/self/maps")}
    print("mapped:", *sorted(p for p in paths if "nvrtc" in p or "cubind" in p), file=sys.stderr)
atexit.register(list_libraries)
sys.argv = sys.argv[1:]
runpy.run_path(sys.argv[0], run_name="__main__")
"""
REQUIRED = {"CUBIND_REQUIRED": "1"}


def job(module, *arguments, first=""):
    if not all(map(importlib.util.find_spec, [module.split(".")[0], module])):
        pytest.skip(f"needs {module}")
    path = shim.PROGRAMS / f"{module.replace('.', '_')}_job.py"
    return [sys.executable, "-c", first + RUN_AND_LIST, path, *arguments]


@pytest.mark.parametrize("module", ["cupy", "torch", "cuda.core"])
def test_eight_ranks_get_plain_results_and_compile_each_kernel_once(start_daemon, tmp_path, module):
    # Beside Python's own gRPC, which has its own Abseil.
    command = job(module, first="import grpc" if importlib.util.find_spec("grpc") else "")
    daemon, alone = start_daemon(), start_daemon()

    def run(name, served_by):
        (tmp_path / name).mkdir()
        cubin = Cubin(served_by.env, tmp_path / name)
        return shim.run(cubin, command, "--fresh-caches", env=REQUIRED)

    with ThreadPoolExecutor(10) as pool:
        plain = pool.submit(shim.run_plain, Cubin(daemon.env, tmp_path), command)
        single = pool.submit(run, "single", alone)
        ranks = list(pool.map(run, map(str, range(8)), [daemon] * 8))
    distinct = single.result().report["compiled"]
    assert distinct >= (1 if module == "cuda.core" else 8)
    assert plain.result()
    assert {rank.stdout for rank in [single.result(), *ranks]} == {plain.result()}
    assert sum(rank.report["compiled"] for rank in ranks) == distinct
    assert daemon.stats()["compiles"] == distinct
    assert {rank.report["requests"] for rank in ranks} == {single.result().report["requests"]}


def test_a_script_needs_no_set_up_and_survives_without_a_daemon(user_cubin, tmp_path):
    command = job("cuda.core")
    served = shim.run(user_cubin, command, env=REQUIRED)
    alone = shim.run(user_cubin, command, "--address", f"unix:{tmp_path}/absent")
    assert served.stdout == alone.stdout == f"{[i * i for i in range(32)]}\n"
    assert served.report["compiled"] == alone.report["in_process"] >= 1


@pytest.fixture
def newer_toolkit(gpu, extra_toolkit):
    if gpu.driver_version >= 13050:
        pytest.skip("needs a driver older than CUDA 13.5")
    return extra_toolkit("13.5")


LOAD_AND_LAUNCH = """
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
cuda = ctypes.CDLL("libcuda.so.1")
def by_address(name):
    address = c_void_p()
    assert cuda.cuGetProcAddress_v2(name.encode(), byref(address), 12000, c_uint64(), None) == 0
    return ctypes.CFUNCTYPE(c_int)(address.value)
def by_name(name):
    return cuda[name + "_v2" * (name == "cuLinkAddData")]
def module(find, handle):
    return find("cuModuleLoadData")(byref(handle), ptx)
def module_ex(find, handle):
    return find("cuModuleLoadDataEx")(byref(handle), ptx, 0, None, None)
def library(find, handle):
    loaded = c_void_p()
    code = find("cuLibraryLoadData")(byref(loaded), ptx, None, None, 0, None, None, 0)
    print("cuLibraryLoadData gave", code, file=sys.stderr)
    return code or cuda.cuLibraryGetModule(byref(handle), loaded)
def link(find, handle):
    state, image = c_void_p(), c_void_p()
    return (
        cuda.cuLinkCreate_v2(0, None, None, byref(state))
        or find("cuLinkAddData")(state, 1, ptx, c_size_t(len(ptx) + 1), b"k", 0, None, None)
        or cuda.cuLinkComplete(state, byref(image), byref(c_size_t()))
        or cuda.cuModuleLoadData(byref(handle), image)
    )
def launch(handle):
    function, out, value = c_void_p(), c_uint64(), c_int()
    arguments = (c_void_p * 1)(ctypes.addressof(out))
    assert cuda.cuModuleGetFunction(byref(function), handle, b"go") == 0
    assert cuda.cuMemAlloc_v2(byref(out), c_size_t(4)) == 0
    assert cuda.cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, None, arguments, None) == 0
    assert cuda.cuMemcpyDtoH_v2(byref(value), out, c_size_t(4)) == 0
    return value.value

context = c_void_p()
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
assert cuda.cuCtxSetCurrent(context) == 0
for find in (by_name, by_address):
    for way in (module, module_ex, library, link):
        handle = c_void_p()
        print(way(find, handle) or launch(handle))
"""


def load_and_launch(source, toolkit):
    return shim.script(
        f"ptx = build({source!r}, '-arch=compute_75')['ptx']{LOAD_AND_LAUNCH}", toolkit
    )


def test_ptx_too_new_for_the_driver_is_error_222_without_cubind_and_right_with_it(
    cubin, kernel, newer_toolkit
):
    command = load_and_launch(kernel(4242), newer_toolkit)
    plain = shim.run_plain(cubin, command)
    served = shim.run(cubin, command, env=REQUIRED)
    assert (plain.split(), served.stdout.split()) == (["222"] * 8, ["4242"] * 8)
    assert served.report["rescued"] == 8


def test_ptx_that_the_driver_accepts_is_loaded_as_it_is(cubin, gpu, kernel, toolkit):
    if toolkit.at_least(gpu.driver_version // 1000, gpu.driver_version % 1000 // 10 + 1):
        pytest.skip("needs a driver as new as the toolkit")
    served = shim.run(cubin, load_and_launch(kernel(4242), toolkit), env=REQUIRED)
    assert served.stdout.split() == ["4242"] * 8
    assert (served.report["requests"], served.report["rescued"]) == (1, 0)


def test_cuda_cores_ptx_is_rescued(cubin, newer_toolkit):
    paths = [str(newer_toolkit.builtins), str(newer_toolkit.library)]
    command = job("cuda.core", "ptx", first=f"import ctypes; list(map(ctypes.CDLL, {paths!r}))")
    served = shim.run(cubin, command, env=REQUIRED)
    assert served.stdout == f"{[i * i for i in range(32)]}\n"
    assert served.report["rescued"] == 1
