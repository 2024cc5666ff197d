"""The bytes of a kernel's argument that is not an array."""

from __future__ import annotations

import struct
import sys
from typing import Any

_FLOAT_CODES = {4: "=f", 8: "=d"}


def _pack_float(value: float, size: int) -> bytes:
    try:
        return struct.pack(_FLOAT_CODES[size], value)
    except (OverflowError, struct.error):
        raise TypeError(f"{value} does not fit a float of {size} bytes") from None


def _pack_number(value: complex, size: int | None) -> bytes:
    if size is None:
        raise TypeError(
            "drivers before CUDA 12.4 do not tell a parameter's size; give the number a type, "
            "such as numpy.int32 or ctypes.c_float"
        )
    if isinstance(value, int):
        if size in (1, 2, 4, 8, 16) and -(1 << 8 * size - 1) <= value < 1 << 8 * size:
            return value.to_bytes(size, sys.byteorder, signed=value < 0)
    elif isinstance(value, float):
        if size in (4, 8):
            return _pack_float(value, size)
    elif size in (8, 16):
        return _pack_float(value.real, size // 2) + _pack_float(value.imag, size // 2)
    raise TypeError(f"the {type(value).__name__} {value} does not fit a parameter of {size} bytes")


def pack_scalar(value: Any, size: int | None) -> bytes:
    """`size` is the kernel parameter's size in bytes, if the driver reports it."""
    if value is None:
        return bytes(8)
    # Before the Python numbers, because numpy.float64 is a float too.
    numpy = sys.modules.get("numpy")
    if numpy is not None and isinstance(value, (numpy.generic, numpy.ndarray)):
        if value.ndim != 0:
            raise TypeError("a NumPy array is in the host's memory; copy it to the GPU")
        return bytes(value.tobytes())
    if isinstance(value, (int, float, complex)):
        return _pack_number(value, size)
    try:
        return bytes(memoryview(value))
    except TypeError:
        raise TypeError(
            f"cannot pass a {type(value).__name__}; kernels take CuPy arrays, PyTorch tensors, "
            "numbers, NumPy scalars, ctypes values, bytes and None"
        ) from None
