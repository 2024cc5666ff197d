"""Cases for Warp's adapter, which need no GPU; see adapter_cases.py."""

import hashlib
import os
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import warp as wp
from adapter_cases import Spy, run_cases, run_ranks

wp.config.log_level = wp.LOG_WARNING
wp.init()
SPY = Spy()


@wp.func_native('#include "outer.h"\nreturn VALUE;')
def from_header() -> int: ...  # type: ignore[empty-body]


@wp.kernel(module="included", enable_backward=False)
def fill(values: wp.array(dtype=int)):  # type: ignore[no-untyped-def,valid-type]
    values[wp.tid()] = from_header()  # type: ignore[index]


@wp.kernel(module="tiles", enable_backward=False)
def transform(values: wp.array2d(dtype=wp.vec2f)):  # type: ignore[no-untyped-def,valid-type]
    tile = wp.tile_load(values, shape=(1, 64))
    wp.tile_fft(tile)
    wp.tile_store(values, tile)


def _ahead_of_time(module: Any, **how: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        wp.compile_aot_module(module, arch=90, module_dir=f"{folder}/module", **how)
        files = [one for one in sorted(Path(folder).glob("*/*")) if one.suffix != ".cu"]
        return {one.suffix: hashlib.sha256(one.read_bytes()).hexdigest() for one in files}


def _with_headers_in(folder: str) -> Any:
    folders = [os.path.abspath(folder)]
    options = wp.ModuleBuildOptions(extra_cuda_include_dirs=folders, extra_cpu_include_dirs=folders)
    wp.set_module_options({"extra_build_options": options}, fill.module)
    return fill.module


def on_the_cpu(headers: str) -> Any:
    _with_headers_in(headers)
    values = wp.zeros(1, dtype=int, device="cpu")
    wp.launch(fill, 1, [values], device="cpu")
    return int(values.numpy()[0])


def cubin(headers: str) -> Any:
    return _ahead_of_time(_with_headers_in(headers), use_ptx=False)


def ptx(headers: str) -> Any:
    return _ahead_of_time(_with_headers_in(headers), use_ptx=True)


def fft() -> Any:
    wp.set_module_options({"block_dim": 32}, transform.module)
    return _ahead_of_time(transform.module, use_ptx=False)


def source(text: str) -> Any:
    """Calls the seam as Warp's cuTile support does. Without Warp's headers, that is quick."""
    Path("bare.cu").write_text(text.replace("|", "\n") + "\n__global__ void go(int* p) { *p = V; }")
    wp._src.build.build_cuda("bare.cu", 90, "bare.ptx", pch_dir=None, use_precompiled_headers=False)
    return hashlib.sha256(Path("bare.ptx").read_bytes()).hexdigest()


def edited_meanwhile() -> Any:
    results = []
    for value in (1, 2):
        Path("meanwhile.h").write_text(f"#define V {value}\n")
        results.append(source('#include "meanwhile.h"'))
    return len(set(results))


def cache_off() -> Any:
    with mock.patch.object(wp.config, "cache_kernels", False):
        return source("#define V 1")


def damaged(now: str) -> Any:
    SPY.damage = {"other": b"rubbish"} if now == "yes" else {}
    return source("#define V 17")


def ranks(addresses: str) -> Any:
    def in_own_folder() -> Any:
        os.chdir(tempfile.mkdtemp(dir="."))
        return source("#define V 19")

    return run_ranks(SPY, in_own_folder, addresses.split(","))


if __name__ == "__main__":
    run_cases(SPY, globals())
