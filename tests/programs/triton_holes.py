"""Compiles kernels that each store the number given, by a way that Triton's own key does not see.

Prints, for each, the numbers of four digits or more that its PTX holds.
"""

import json
import re
import sys
import types
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

NUMBER = int(sys.argv[1])

settings = types.ModuleType("settings")
settings.NUMBER = tl.constexpr(NUMBER)


class Settings:
    NUMBER = tl.constexpr(NUMBER)


settings.Settings = Settings


@triton.jit
def number_or(value: tl.constexpr = NUMBER):
    return value


@tl.core.builtin
def built_in(_semantic=None):
    return _semantic.to_tensor(NUMBER)


@triton.jit
def through_module(out):
    tl.store(out, settings.NUMBER)


@triton.jit
def through_class(out):
    tl.store(out, settings.Settings.NUMBER)


@triton.jit
def through_default(out):
    tl.store(out, number_or())


@triton.jit
def through_builtin(out):
    tl.store(out, built_in())


def describe(function):
    heard = {}
    triton.knobs.compilation.listener = heard.update
    source = triton.compiler.ASTSource(function, {"out": "*i32"})
    kernel = triton.compile(source, GPUTarget("cuda", 90, 32))
    # Inductor reads the cubin from the folder that the kernel's hash names.
    folder = triton.runtime.cache.get_cache_manager(kernel.hash).cache_dir
    return {
        "numbers": sorted(set(re.findall(r"mov\.\w+\s+%\w+, (\d{4,});", kernel.asm["ptx"]))),
        "compiled": not heard["cache_hit"],
        "in_its_folder": Path(folder, f"{kernel.name}.cubin").read_bytes() == kernel.asm["cubin"],
    }


kernels = (through_module, through_class, through_default, through_builtin)
print(json.dumps([describe(kernel) for kernel in kernels]))
