"""Cases for CuTe DSL's adapter, which need no GPU; see adapter_cases.py."""

import hashlib
import os
from pathlib import Path
from typing import Any
from unittest import mock

import cutlass
import numpy as np
from adapter_cases import Spy, run_cases, run_ranks
from cutlass import cute
from cutlass._mlir.dialects import llvm
from cutlass.base_dsl.compiler import PostCompileHookContext
from cutlass.base_dsl.ffi import BitCode
from cutlass.cute.runtime import from_dlpack, make_fake_compact_tensor
from cutlass.cutlass_dsl import CuTeDSL

SPY = Spy()
FACTOR = 2.0
PTX = ""
SOURCE = None


@cute.kernel
def scale(values):  # type: ignore[no-untyped-def]
    index, _, _ = cute.arch.thread_idx()
    values[index] = cute.math.exp(values[index]) * FACTOR
    if cutlass.const_expr(PTX):
        llvm.inline_asm(None, [], PTX, "", has_side_effects=True)


@cute.jit
def launch(values):  # type: ignore[no-untyped-def]
    scale(values).launch(grid=(1, 1, 1), block=(128, 1, 1))


@cute.kernel
def call_outside(values):  # type: ignore[no-untyped-def]
    outside = cute.ffi(name="outside", return_type=cutlass.Float32, source=SOURCE)
    values[0] = outside()


@cute.jit
def launch_outside(values):  # type: ignore[no-untyped-def]
    call_outside(values).launch(grid=(1, 1, 1), block=(1, 1, 1))


@cute.jit
def on_the_host(values):  # type: ignore[no-untyped-def]
    values[0] = values[0] * FACTOR


@cute.jit
def prefetch_nothing(values):  # type: ignore[no-untyped-def]
    for index in cutlass.range(cutlass.Int32(values[0]), prefetch_stages=2):
        values[index] = 1.0


def kernel(options: str = "", function: Any = launch) -> Any:
    """The digest of the object file, which has the cubin and the host code."""
    values = make_fake_compact_tensor(cutlass.Float32, (128,))
    compiled = cute.compile(function, values, options=options)
    return hashlib.sha256(compiled.dump_to_object("exported")).hexdigest()


def constant(factor: str) -> Any:
    with mock.patch.dict(globals(), FACTOR=float(factor)):
        return kernel()


def host(factor: str) -> Any:
    values = np.array([7], np.float32)
    with mock.patch.dict(globals(), FACTOR=float(factor)):
        cute.compile(on_the_host, from_dlpack(values))(from_dlpack(values))
    return float(values[0])


def linked(library: str) -> Any:
    return kernel(f"--link-libraries {Path(library).resolve()}", launch_outside)


def declared(library: str) -> Any:
    with mock.patch.dict(globals(), SOURCE=BitCode(os.path.abspath(library))):
        return kernel("", launch_outside)


def hooked() -> Any:
    seen: list[bool] = []

    def hook(module: Any) -> None:
        seen.append("llvm.func" in str(module))

    with PostCompileHookContext(CuTeDSL._get_dsl().compiler_provider, hook):
        constant("13")
    return seen


def with_ptx(text: str) -> Any:
    with mock.patch.dict(globals(), PTX=text):
        return kernel()


def warned() -> Any:
    return kernel("", prefetch_nothing)


def kept_ptx() -> Any:
    kernel("--keep-ptx")
    return len(list(Path().glob("*.ptx")))


def no_cache() -> Any:
    with mock.patch.dict(os.environ, CUTE_DSL_NO_CACHE="1"):
        return kernel()


def damaged(now: str) -> Any:
    SPY.damage = {"mlir": b"ML\xefRubbish"} if now == "yes" else {}
    return constant("17")


def ranks(addresses: str) -> Any:
    return run_ranks(SPY, lambda: constant("19"), addresses.split(","))


if __name__ == "__main__":
    run_cases(SPY, globals())
