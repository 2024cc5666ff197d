"""Repeats the usual kind of launch: one framework's arrays on one GPU, with no cluster or flag.

A loop over the arguments, or a call for each, would take as long as the driver's part of a launch.
So each list of argument types gets a function with neither, from a template, as `dataclasses` makes
its methods. No name or value of the caller's enters that text.
"""

from __future__ import annotations

import ctypes
import functools
import struct
import sys
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any

from cubind._arguments import NOT_QUICK, Packer, Plan
from cubind._arrays import stream_handle
from cubind._launch import KERNEL, PLAIN_LAUNCH_FORMAT, three
from cubind._native import library, take_error

Shortcut = Callable[[Any, Any, tuple[Any, ...], int, object], bool]
"""Takes the grid, block, arguments, shared memory and stream. Returns False, having launched
nothing, if the call is of another kind or wrong."""

_TEMPLATE = """
def shortcut(grid, block, arguments, shared, stream):
    try:
        {arguments}, = arguments
        if not ({conditions}):
            return False
        if type(grid) is int:
            x = grid; y = z = 1
        else:
            x, y, z = grid + ONES[len(grid)] if type(grid) is tuple else three(grid, "grid")
        if type(block) is int:
            bx = block; by = bz = 1
        else:
            bx, by, bz = block + ONES[len(block)] if type(block) is tuple else three(block, "block")
        queue = {stream} if stream is None else stream_handle(stream)
        packed = pack(kernel, queue, x, y, z, bx, by, bz, shared, {values})
    except NOT_USUAL:
        return False
    if not (x and y and z):
        return False
    if error := launch(packed):
        raise take_error(error)
    return True
"""


@functools.cache
def _common_names() -> dict[str, Any]:
    # ctypes passes bytes as a pointer by itself, and sooner than it would through `argtypes`.
    launch = library()["cubind_kernel_launch_packed"]
    launch.restype = ctypes.c_void_p
    return {
        "NOT_USUAL": (AttributeError, KeyError, TypeError, ValueError, *NOT_QUICK),
        "ONES": {1: (1, 1), 2: (1,), 3: ()},
        "launch": launch,
        "stream_handle": stream_handle,
        "take_error": take_error,
        "three": three,
    }


@functools.lru_cache(maxsize=256)
def _compiled(text: str) -> CodeType:
    return compile(text, "<cubind launch>", "exec")


def make_shortcut(
    plan: Plan, packer: Packer, device: int, example: Sequence[Any]
) -> Shortcut | None:
    """`example` has arguments that the kernel takes. None if launches with their types are not of
    the usual kind."""
    if packer.layout is None or len(plan.frameworks) != 1 or plan.undecided:
        return None
    (framework,) = plan.frameworks
    names: dict[str, Any] = _common_names() | {
        "current_stream": framework.current_stream,
        "cuda": sys.modules[framework.name].cuda,
        "gpu": device,
        "kernel": KERNEL.pack(packer.kernel, ctypes.addressof(packer.sizes), len(plan.types)),
        "pack": struct.Struct(PLAIN_LAUNCH_FORMAT + packer.layout.format.lstrip("=")).pack,
        "owner_of_kernel": packer,
    }
    arguments = [f"argument{index}" for index in range(len(plan.types))]
    conditions, values = [], []
    for index, argument in enumerate(arguments):
        names[f"type{index}"] = plan.types[index]
        conditions.append(f"type({argument}) is type{index}")
        value = argument
        if index in plan.locators:
            dtype, takes = f"dtype{index}", f"takes{index}"
            names[dtype] = None if "complex" in str(example[index].dtype) else example[index].dtype
            names[takes] = packer.slots[index].takes
            is_usual = framework.expressions.is_usual
            conditions.append(is_usual.format(array=argument, dtype=dtype, takes=takes))
            value = framework.expressions.address.format(array=argument)
        if index in packer.converted:
            names[f"convert{index}"] = packer.converted[index]
            value = f"convert{index}({value})"
        values.append(value)
    text = _TEMPLATE.format(
        arguments=", ".join(arguments),
        conditions=" and ".join(conditions),
        stream=framework.expressions.stream,
        values=", ".join(values),
    )
    exec(_compiled(text), names)
    # Left among its own globals, it would be in a cycle, which would delay unloading the module.
    shortcut: Shortcut = names.pop("shortcut")
    return shortcut
