"""One view of any GPU array: a framework's own, or one that speaks the CUDA Array Interface or
DLPack."""

from __future__ import annotations

import abc
import ctypes
import sys
from collections.abc import Mapping, Sequence
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any, NamedTuple

from cubind._arrays import Framework, framework_of, items_of
from cubind._native import check, library

# Both protocols forbid 0, which the driver takes to mean this stream.
LEGACY_STREAM = 1
# Tells a DLPack producer to order nothing.
NO_STREAM = -1

_DLPACK_CUDA, _DLPACK_PINNED, _DLPACK_MANAGED = 2, 3, 13
_DLPACK_READ_ONLY, _DLPACK_COPIED = 1, 2
_DLPACK_TYPES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
# These codes have one size each. The others from 7 to 17 are floats too.
_DLPACK_NAMES = {6: "bool", 10: "float8_e4m3fn", 12: "float8_e5m2"}
_INTERFACE_TYPES = {"i": "int", "u": "uint", "f": "float", "c": "complex", "m": "int", "M": "int"}


class Layout(NamedTuple):
    address: int
    shape: Sequence[int]
    strides: Sequence[int] | None
    """In bytes. None is C's order, with no gaps."""
    item_size: int
    dtype: str
    """As NumPy or PyTorch names it, such as `float32`."""
    read_only: bool = False

    def dense_strides(self) -> list[int]:
        strides = [self.item_size] * len(self.shape)
        for axis in range(len(self.shape) - 1, 0, -1):
            strides[axis - 1] = strides[axis] * self.shape[axis]
        return strides

    def is_contiguous(self) -> bool:
        if self.strides is None or 0 in self.shape:
            return True
        axes = zip(self.shape, self.strides, self.dense_strides())
        return all(length == 1 or stride == dense for length, stride, dense in axes)


class View(abc.ABC):
    device: int | None = None
    """None if every GPU can reach the memory."""
    framework: Framework | None = None
    stream: int | None = None
    """The stream in which the producer works on the array, if the consumer must order its own."""
    names_no_stream = False
    """The producer could have named a stream, so it is taken to work in the default one."""
    hides_stream = False
    """The producer orders its earlier work itself, and does not tell where its later work goes."""

    @abc.abstractmethod
    def layout(self, stream: int) -> Layout:
        """`stream` is the one in which the array will be used."""


class _FrameworkView(View):
    def __init__(self, array: Any, framework: Framework) -> None:
        self.framework, self._array = framework, array
        self._address, self.device = framework.locate(array, True)
        self._is_tensor = framework.name == "torch"

    def layout(self, stream: int) -> Layout:
        array = self._array
        dtype, size = items_of(array)
        strides = [size * step for step in array.stride()] if self._is_tensor else array.strides
        return Layout(self._address, tuple(array.shape), strides, size, dtype)


class _InterfaceView(View):
    def __init__(self, interface: Mapping[str, Any]) -> None:
        try:
            (address, read_only), typestr = interface["data"], interface["typestr"]
            size = int(typestr[2:].partition("[")[0])  # A time has a unit: `<M8[ns]`.
            dtype = f"{_INTERFACE_TYPES.get(typestr[1], 'other')}{8 * size}"
            dtype = "bool" if typestr[1] == "b" else dtype
            shape, strides = tuple(interface["shape"]), interface.get("strides")
        except (KeyError, TypeError, ValueError) as error:
            raise TypeError(f"its __cuda_array_interface__ is malformed ({error!r})") from None
        self._layout = Layout(address or 0, shape, strides, size, dtype, read_only)
        self.stream = interface.get("stream")
        self.names_no_stream = self.stream is None
        if self.stream == 0:
            raise TypeError("its __cuda_array_interface__ names stream 0, which is forbidden")
        if interface.get("mask") is not None:
            raise TypeError("the array is masked; pass its data and its mask separately")
        if typestr[0] == ">" and size > 1:
            raise TypeError("the array is big-endian, and a GPU is not")
        if address:
            device = ctypes.c_int()
            check(library().cubind_device_of_address(address, ctypes.byref(device)))
            self.device = device.value if device.value >= 0 else None

    def layout(self, stream: int) -> Layout:
        return self._layout


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_uint64),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class DLManagedTensorVersioned(ctypes.Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager_ctx", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", DLTensor),
    )


def _capsule_pointer(capsule: object, name: bytes) -> int | None:
    # Indexing gives new function objects, so the types set here affect no other user of ctypes.
    api, arguments = ctypes.pythonapi, (ctypes.py_object(capsule), name)
    if not api["PyCapsule_IsValid"](*arguments):
        return None
    get_pointer = api["PyCapsule_GetPointer"]
    get_pointer.restype = c_void_p
    return int(get_pointer(*arguments))


def _read_capsule(capsule: object) -> tuple[DLTensor, int]:
    """The tensor, which is valid while the capsule lives, and its flags."""
    if pointer := _capsule_pointer(capsule, b"dltensor_versioned"):
        managed = DLManagedTensorVersioned.from_address(pointer)
        if managed.major != 1:
            raise TypeError(f"the array speaks DLPack {managed.major}, and cubind DLPack 1")
        return managed.tensor, managed.flags
    if pointer := _capsule_pointer(capsule, b"dltensor"):
        return DLTensor.from_address(pointer), 0
    raise TypeError("its __dlpack__ did not return an unused DLPack capsule")


def _dlpack_dtype(tensor: DLTensor) -> str:
    family = _DLPACK_TYPES.get(tensor.code)
    if family is None and 7 <= tensor.code <= 17:
        return _DLPACK_NAMES.get(tensor.code, f"float{tensor.bits}_other")
    return _DLPACK_NAMES.get(tensor.code, f"{family or 'other'}{tensor.bits}")


class _DLPackView(View):
    hides_stream = True

    def __init__(self, array: Any, read_only: bool) -> None:
        """`read_only` is what the array says in another way, since DLPack before 1.0 cannot."""
        self._read_only = read_only
        device_type, device = array.__dlpack_device__()
        if device_type not in (_DLPACK_CUDA, _DLPACK_PINNED, _DLPACK_MANAGED):
            raise TypeError(
                f"the array is not on an NVIDIA GPU (its DLPack device type is {int(device_type)})"
            )
        self._array, self._has_streams = array, device_type != _DLPACK_PINNED
        self.device = device if device_type == _DLPACK_CUDA else None

    def _export(self, stream: int | None) -> object:
        try:
            return self._array.__dlpack__(stream=stream, max_version=(1, 0), copy=False)
        except TypeError:  # A producer from before DLPack 1.0 knows only `stream`.
            return self._array.__dlpack__(stream=stream)

    def layout(self, stream: int) -> Layout:
        # The capsule is never marked as used, so freeing it calls the producer's deleter.
        try:
            self._capsule = self._export((stream or LEGACY_STREAM) if self._has_streams else None)
        except BufferError as error:
            raise TypeError(f"the array cannot be exported: {error}") from None
        tensor, flags = _read_capsule(self._capsule)
        if flags & _DLPACK_COPIED:
            raise TypeError("its __dlpack__ made a copy, so the kernel's writes would be lost")
        size = (tensor.bits * tensor.lanes + 7) // 8
        return Layout(
            tensor.data + tensor.byte_offset,
            tensor.shape[: tensor.ndim],
            [size * step for step in tensor.strides[: tensor.ndim]] if tensor.strides else None,
            size,
            _dlpack_dtype(tensor) if tensor.lanes == 1 else "other",
            self._read_only or bool(flags & _DLPACK_READ_ONLY),
        )


def view_of(value: Any) -> View | None:
    """None if `value` is no GPU array. TypeError if it is one that a kernel cannot take."""
    if framework := framework_of(type(value)):
        return _FrameworkView(value, framework)
    numpy = sys.modules.get("numpy")
    if numpy is not None and isinstance(value, numpy.ndarray):
        return None
    has_dlpack = hasattr(value, "__dlpack__") and hasattr(value, "__dlpack_device__")
    try:
        interface = getattr(value, "__cuda_array_interface__", None)
    except (RuntimeError, TypeError):  # It has no name for some types, such as bfloat16.
        if not has_dlpack:
            raise
        interface = None
    # From version 3 on the interface names the producer's stream, so that events can order its
    # later work after the kernel too. DLPack orders only the earlier work, and version 2 nothing.
    if interface is not None and (not has_dlpack or interface.get("version", 0) >= 3):
        return _InterfaceView(interface)
    if not has_dlpack:
        return None
    return _DLPackView(value, bool(interface and (interface.get("data") or (0, False))[1]))
