"""The bytes of a kernel's argument that is not an array."""

from __future__ import annotations

import ctypes
import enum
import math
import struct
import sys
import warnings
from typing import Any


class Kind(enum.IntEnum):
    """What is known of a parameter's type: ParameterKind in cubind/loader.h."""

    UNKNOWN = 0
    BOOL = 1
    SIGNED = 2
    UNSIGNED = 3
    INTEGER = 4
    FLOAT = 5
    BFLOAT16 = 6
    FLOAT_PAIR = 7
    POINTER = 8
    CONST_POINTER = 9
    STRUCT = 10


_OPAQUE = (Kind.UNKNOWN, Kind.STRUCT)
_POINTERS = (Kind.POINTER, Kind.CONST_POINTER)
FLOATING = (Kind.FLOAT, Kind.BFLOAT16, Kind.FLOAT_PAIR)

_FLOAT_CODES = {2: "e", 4: "f", 8: "d"}
_SIGNED_CODES = {1: "b", 2: "h", 4: "i", 8: "q"}
_CTYPES_NUMBER_CODES = frozenset("?bBhHiIlLqQfd")

_DESCRIPTIONS = {
    Kind.BOOL: "a bool",
    Kind.SIGNED: "a signed integer of {} bytes",
    Kind.UNSIGNED: "an unsigned integer of {} bytes",
    Kind.INTEGER: "an integer of {} bytes",
    Kind.FLOAT: "a float of {} bytes",
    Kind.BFLOAT16: "a bfloat16",
    Kind.FLOAT_PAIR: "a pair of floats; pass a complex number",
    Kind.POINTER: "a pointer",
    Kind.CONST_POINTER: "a pointer",
    Kind.STRUCT: "a struct of {} bytes; pass a NumPy scalar, a ctypes value or bytes",
    Kind.UNKNOWN: "a parameter of {} bytes",
}


def _integer_bytes(value: complex, size: int, kind: Kind) -> bytes | None:
    if isinstance(value, float) and value.is_integer() and (value == 0 or kind not in _POINTERS):
        value = int(value)
    bits = 8 * size
    # As in C, -1 is a mask of ones for an unsigned parameter, and 0xFFFFFFFF is -1 for an int.
    low, end = (0, 2) if kind is Kind.BOOL else (-(1 << bits - 1), 1 << bits)
    if isinstance(value, int) and size in (1, 2, 4, 8, 16) and low <= value < end:
        return value.to_bytes(size, sys.byteorder, signed=value < 0)
    return None


def _bfloat16_bytes(value: float) -> bytes:
    # Rounded to 8 significant bits in one step, it is the upper half of a float.
    if math.isfinite(value):
        unit = math.ldexp(1, max(math.frexp(value)[1], -125) - 8)
        value = math.copysign(round(value / unit) * unit, value)
    return struct.pack("<f", value)[2:]


def _number_bytes(value: complex, size: int, kind: Kind) -> bytes | None:
    """None or an OverflowError if the parameter cannot hold the value."""
    if kind in _OPAQUE:
        if isinstance(value, int):
            return _integer_bytes(value, size, kind)
        if isinstance(value, float):
            return _number_bytes(value, size, Kind.FLOAT) if size in (4, 8) else None
        return _number_bytes(value, size, Kind.FLOAT_PAIR) if size in (8, 16) else None
    if kind not in FLOATING:
        return _integer_bytes(value, size, kind)
    if kind is Kind.FLOAT_PAIR:
        # For a float2, a real number could mean either (x, 0) or (x, x).
        if isinstance(value, (int, float)) and value != 0:
            return None
        return struct.pack("=2" + _FLOAT_CODES[size // 2], value.real, value.imag)
    if not isinstance(value, (int, float)):
        return None
    if kind is Kind.BFLOAT16:
        return _bfloat16_bytes(float(value))
    return struct.pack("=" + _FLOAT_CODES[size], float(value))


def _pack_number(value: complex, size: int | None, kind: Kind) -> bytes:
    if size is None:
        raise TypeError(
            "drivers before CUDA 12.4 do not tell a parameter's size; give the number a type, "
            "such as numpy.int32 or ctypes.c_float"
        )
    try:
        packed = _number_bytes(value, size, kind)
    except OverflowError:
        packed = None
    if packed is None:
        wanted = _DESCRIPTIONS[kind].format(size)
        raise TypeError(f"the {type(value).__name__} {value} does not fit {wanted}")
    if kind is Kind.STRUCT and size == 2 and value != 0:
        warnings.warn(
            f"the int {value} is passed as the bits of a 2-byte struct; if that parameter is a "
            "__half, pass a numpy.float16",
            RuntimeWarning,
            stacklevel=2,
        )
    return packed


def _typed(value: Any) -> tuple[bytes, object] | None:
    """The bytes of a value that has a C type of its own, and its number if it is one."""
    numpy = sys.modules.get("numpy")
    if numpy is not None and isinstance(value, (numpy.generic, numpy.ndarray)):
        if value.ndim != 0:
            raise TypeError("a NumPy array is in the host's memory; copy it to the GPU")
        return bytes(value.tobytes()), value.item() if value.dtype.kind in "biufc" else None
    if isinstance(value, (int, float, complex)):
        return None
    bindings = sys.modules.get("cuda.bindings.driver")
    if bindings is not None and isinstance(value, bindings.CUtensorMap_st):
        return ctypes.string_at(value.getPtr(), 128), None
    try:
        raw = bytes(memoryview(value))
    except TypeError:
        raise TypeError(
            f"cannot pass a {type(value).__name__}; kernels take GPU arrays, tensor maps, numbers, "
            "NumPy scalars, ctypes values, bytes and None"
        ) from None
    return raw, value.value if getattr(value, "_type_", None) in _CTYPES_NUMBER_CODES else None


def pack_scalar(value: Any, size: int | None, kind: Kind = Kind.UNKNOWN) -> bytes:
    """`size` is the parameter's size in bytes, if it is known. The caller checks the result's."""
    if value is None:
        return bytes(8)
    if type(value) is bytes:
        return value
    typed = _typed(value)
    if typed is None:
        return _pack_number(value, size, kind)
    raw, number = typed
    if kind in _OPAQUE or not isinstance(number, (int, float, complex)):
        return raw
    # A typed integer of the right width keeps its bits, as in C. So it does for a 16-bit float,
    # because that is how NumPy holds a bfloat16.
    if isinstance(number, int) and len(raw) == size and (kind not in FLOATING or size == 2):
        return raw
    return _pack_number(number, size, kind)


def struct_code(value_type: type, size: int, kind: Kind) -> str | None:
    """A code with which `struct` packs values of this type as pack_scalar does, or raises."""
    numpy = sys.modules.get("numpy")
    is_integer, is_float = value_type in (int, bool), value_type is float
    if numpy is not None and kind not in _OPAQUE and size != 2:
        is_integer = is_integer or issubclass(value_type, numpy.integer)
        is_float = is_float or value_type in (numpy.float32, numpy.float64)
    if kind is Kind.BOOL:
        return "?" if value_type is bool else None
    if kind is Kind.FLOAT or (kind is Kind.UNKNOWN and is_float and size != 2):
        return _FLOAT_CODES.get(size) if is_integer or is_float else None
    if not is_integer or kind in FLOATING or kind is Kind.STRUCT or size not in _SIGNED_CODES:
        return None
    return _SIGNED_CODES[size].upper() if kind is Kind.UNSIGNED else _SIGNED_CODES[size]
