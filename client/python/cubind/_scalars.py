"""The bytes of a kernel's argument that is not an array."""

from __future__ import annotations

import ctypes
import enum
import struct
import sys
from typing import Any, NamedTuple

from cubind._native import library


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


class Parameter(NamedTuple):
    size: int | None
    kind: Kind = Kind.UNKNOWN
    type: str | None = None
    """Such as `float32`, or `struct` or `pointer`. None if it is not known."""
    lanes: int = 1
    """Above 1 for a vector type, such as `float4`."""

    @property
    def is_opaque(self) -> bool:
        """Whether it could be an integer or a float."""
        return self.type is None and self.kind is not Kind.INTEGER

    def __str__(self) -> str:
        if self.type is None:
            return f"an integer of {self.size} bytes"
        if self.type == "struct":
            return f"a struct of {self.size} bytes; pass a ctypes structure, NumPy record or bytes"
        if self.lanes > 1:
            return f"a vector of {self.lanes} {self.type}; pass a tuple"
        return "a pointer" if self.type == "pointer" else self.type


_FLOAT_CODES = {"float16": "e", "float32": "f", "float64": "d"}
_NARROW_FLOATS = ("float16", "bfloat16", "float8_e4m3fn", "float8_e5m2")
_COMPLEX_PARTS = {"complex64": "float32", "complex128": "float64"}
_SIGNED_CODES = {1: "b", 2: "h", 4: "i", 8: "q"}
_CTYPES_NUMBER_CODES = frozenset("?bBhHiIlLqQfdg")
_CTYPES_POINTERS = (ctypes.c_void_p, ctypes.c_char_p, ctypes._Pointer)


def _integer_range(parameter: Parameter) -> range:
    """Empty unless the parameter takes integers."""
    values = 1 << 8 * (parameter.size or 0)
    if parameter.type is None:
        # PTX does not record the sign.
        return range(-values // 2, values) if parameter.kind is Kind.INTEGER else range(0)
    if parameter.type.startswith("int"):
        return range(-values // 2, values // 2)
    if parameter.type.startswith(("uint", "pointer")):
        return range(values)
    return range(2 if parameter.type == "bool" else 0)


def _vector_bytes(value: object, size: int, parameter: Parameter) -> bytes | None:
    lanes, lane_type = parameter.lanes, parameter.type
    if lane_type in _COMPLEX_PARTS:
        lanes, lane_type = 2, _COMPLEX_PARTS[lane_type]
        value = complex(value) if isinstance(value, (int, float)) else value
    if isinstance(value, complex) and parameter.kind is Kind.FLOAT_PAIR:
        value = value.real, value.imag
    if not isinstance(value, (tuple, list)) or len(value) != lanes:
        return None
    lane = Parameter(size // lanes, type=lane_type)
    return b"".join(pack_scalar(each, lane) for each in value)


def _number_bytes(value: object, size: int, parameter: Parameter) -> bytes | None:
    """None or an OverflowError if the parameter cannot hold the value."""
    if isinstance(value, int) and value == 0:
        return bytes(size)
    if parameter.lanes > 1 or parameter.type in _COMPLEX_PARTS:
        return _vector_bytes(value, size, parameter)
    if not isinstance(value, (int, float)):
        return None
    if parameter.type in _FLOAT_CODES:
        return struct.pack("=" + _FLOAT_CODES[parameter.type], float(value))
    if parameter.type in _NARROW_FLOATS:
        bits: int = library().cubind_float_bits(parameter.type.encode(), float(value))
        return bits.to_bytes(size, sys.byteorder)
    if isinstance(value, float) and (not value.is_integer() or parameter.type == "pointer"):
        return None
    if int(value) not in _integer_range(parameter):
        return None
    return int(value).to_bytes(size, sys.byteorder, signed=value < 0)


def _pack_number(value: object, parameter: Parameter) -> bytes:
    if parameter.size is None or (parameter.is_opaque and value != 0):
        raise TypeError(
            f"the parameter's type is not known, so {value} could mean several things; give the "
            "number a type, such as numpy.int32, numpy.float16 or ctypes.c_void_p"
        )
    try:
        packed = _number_bytes(0 if parameter.is_opaque else value, parameter.size, parameter)
    except OverflowError:
        packed = None
    if packed is None:
        raise TypeError(f"the {type(value).__name__} {value} does not fit {parameter}")
    return packed


def _number_in_numpy(value: Any) -> object:
    """None for a record, a text or a time."""
    kind = value.dtype.kind
    # The floats of ml_dtypes have the kind of a record.
    if kind == "f" or (kind == "V" and "float" in value.dtype.name):
        return float(value)
    return complex(value) if kind == "c" else int(value) if kind in "biu" else None


def _typed(value: Any) -> tuple[bytes, object, bool] | None:
    """For a value that has a C type of its own: its bytes, its number if it is one, and whether it
    is an unsigned integer."""
    numpy = sys.modules.get("numpy")
    if numpy is not None and isinstance(value, (numpy.generic, numpy.ndarray)):
        if value.ndim != 0:
            raise TypeError("a NumPy array is in the host's memory; copy it to the GPU")
        return bytes(value.tobytes()), _number_in_numpy(value), value.dtype.kind == "u"
    if isinstance(value, (int, float, complex, tuple, list)):
        return None
    bindings = sys.modules.get("cuda.bindings.driver")
    if bindings is not None and isinstance(value, bindings.CUtensorMap_st):
        return ctypes.string_at(value.getPtr(), 128), None, False
    try:
        raw = bytes(memoryview(value))
    except TypeError:
        raise TypeError(
            f"cannot pass a {type(value).__name__}; kernels take GPU arrays, tensor maps, numbers, "
            "tuples of numbers, NumPy scalars, ctypes values, bytes and None"
        ) from None
    code = getattr(value, "_type_", None)
    return raw, value.value if code in _CTYPES_NUMBER_CODES else None, code in ("B", "H")


def pack_scalar(value: Any, parameter: Parameter) -> bytes:
    """The caller checks the result's size."""
    if type(value) is bytes:
        return value
    if value is None or isinstance(value, _CTYPES_POINTERS):
        if parameter.type not in (None, "pointer"):
            raise TypeError(f"it is a pointer, and the parameter is {parameter}")
        return bytes(8 if value is None else value)
    typed = _typed(value)
    if typed is None:
        return _pack_number(value, parameter)
    raw, number, is_unsigned = typed
    # An unsigned integer is how NumPy holds the bits of a bfloat16.
    is_bits = is_unsigned and parameter.type in _NARROW_FLOATS and len(raw) == parameter.size
    if number is None or is_bits or parameter.is_opaque:
        return raw
    return _pack_number(number, parameter)


def struct_code(value_type: type, parameter: Parameter) -> str | None:
    """A code with which `struct` packs values of this type as pack_scalar does, or raises."""
    if parameter.lanes > 1:
        return None
    numpy = sys.modules.get("numpy")
    is_integer, is_float = value_type in (int, bool), value_type is float
    if numpy is not None and parameter.type != "float16":
        is_integer = is_integer or issubclass(value_type, numpy.integer)
        is_float = is_float or value_type in (numpy.float32, numpy.float64)
    if parameter.type == "bool":
        return "?" if value_type is bool else None
    if parameter.type in _FLOAT_CODES:
        return _FLOAT_CODES[parameter.type] if is_integer or is_float else None
    values = _integer_range(parameter)
    code = _SIGNED_CODES.get(parameter.size or 0)
    if not (is_integer and code and values.stop):
        return None
    return code if values.start else code.upper()
