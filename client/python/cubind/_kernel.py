"""Loading images and launching their kernels."""

from __future__ import annotations

import ctypes
import itertools
import operator
import struct
from collections.abc import Sequence
from typing import NamedTuple, SupportsIndex, Union

from cubind._arrays import Array, as_array, current_stream, device_of, stream_handle
from cubind._errors import InvalidRequestError
from cubind._native import Handle, check, library
from cubind._request import encode_name
from cubind._scalars import pack_scalar

Dimensions = Union[SupportsIndex, Sequence[SupportsIndex]]


class _Function(NamedTuple):
    handle: Handle
    sizes: list[int] | None  # The sizes of the kernel's parameters, if the driver reports them.


class Modules:
    """Loads an image once per GPU, so that its kernels share their global variables."""

    def __init__(self) -> None:
        self._modules: dict[int, Handle] = {}
        self._functions: dict[tuple[str, int], _Function] = {}

    def function(self, image: bytes, symbol: str, device: int) -> _Function:
        if (symbol, device) not in self._functions:
            # If two threads load at once, setdefault gives both the same module.
            module = self._modules.get(device) or self._modules.setdefault(
                device, Handle.create("module", image, len(image), device, by="module_load")
            )
            handle = Handle.create("kernel", module, encode_name(symbol, "the kernel's name"))
            answers = (library().cubind_kernel_parameter_size(handle, i) for i in itertools.count())
            sizes: list[int] = []
            while (size := next(answers)) > 0:
                sizes.append(size)
            self._functions[symbol, device] = _Function(handle, sizes if size == 0 else None)
        return self._functions[symbol, device]

    def __reduce__(self) -> tuple[type[Modules], tuple[()]]:
        return Modules, ()


def _unsigned(value: SupportsIndex, what: str) -> int:
    # ctypes would silently truncate a number that is out of range.
    number = operator.index(value)
    if not 0 <= number < 2**31:
        raise InvalidRequestError(f"{what} must be from 0 to {2**31 - 1}, not {number}")
    return number


def _three(dimensions: Dimensions, what: str) -> list[int]:
    given = dimensions if isinstance(dimensions, Sequence) else [dimensions]
    if not 1 <= len(given) <= 3:
        raise InvalidRequestError(f"{what} must be one to three numbers, not {dimensions!r}")
    return [_unsigned(number, what) for number in given] + [1] * (3 - len(given))


def _current_device() -> int:
    device = ctypes.c_int()
    check(library().cubind_current_device(ctypes.byref(device)))
    return device.value


class Kernel:
    """Made by Result.kernel. The image is loaded on a GPU at the first launch there, and stays
    until the Result and all its Kernels are gone."""

    def __init__(self, name: str, symbol: str, image: bytes, modules: Modules) -> None:
        self.name = name
        self._symbol, self._image, self._modules = symbol, image, modules

    def __repr__(self) -> str:
        return f"<cubind.Kernel {self.name}>"

    def __call__(
        self,
        grid: Dimensions,
        block: Dimensions,
        *arguments: object,
        shared_bytes: int = 0,
        stream: object = None,
        device: int | None = None,
    ) -> None:
        """Queues the kernel on the arrays' GPU and their framework's current stream.

        An array is passed as its address. A Python int, float or complex keeps its kind and takes
        the parameter's width, so write 2.0 for a float. NumPy scalars, ctypes values and bytes are
        passed as they are. An empty grid launches nothing.
        """
        shape = _three(grid, "grid") + _three(block, "block")
        arrays = self._arrays_among(arguments)
        if device is None:
            device = device_of(arrays.values())
        device = _current_device() if device is None else _unsigned(device, "device")
        function = self._modules.function(self._image, self._symbol, device)
        values = self._pack(arguments, arrays, function.sizes)
        queue = current_stream(arrays.values(), device) if stream is None else stream_handle(stream)
        if 0 in shape[:3]:
            return
        check(
            library().cubind_kernel_launch(
                function.handle,
                (ctypes.c_uint32 * 6)(*shape),
                _unsigned(shared_bytes, "shared_bytes"),
                queue,
                b"".join(values),
                (ctypes.c_size_t * len(values))(*map(len, values)),
                len(values),
            )
        )

    def _refusal(self, index: int, why: object) -> TypeError:
        return TypeError(f"argument {index + 1} of {self.name}: {why}")

    def _arrays_among(self, arguments: Sequence[object]) -> dict[int, Array]:
        arrays = {}
        for index, argument in enumerate(arguments):
            try:
                if array := as_array(argument):
                    arrays[index] = array
            except TypeError as error:
                raise self._refusal(index, error) from None
        return arrays

    def _pack(
        self, arguments: Sequence[object], arrays: dict[int, Array], sizes: list[int] | None
    ) -> list[bytes]:
        if sizes is not None and len(arguments) != len(sizes):
            raise TypeError(f"{self.name} takes {len(sizes)} arguments, not {len(arguments)}")
        values = []
        for index, argument in enumerate(arguments):
            size = sizes[index] if sizes else None
            try:
                array = arrays.get(index)
                value = struct.pack("P", array.address) if array else pack_scalar(argument, size)
            except TypeError as error:
                raise self._refusal(index, error) from None
            if size not in (None, len(value)):
                raise self._refusal(index, f"it has {len(value)} bytes, and the parameter {size}")
            values.append(value)
        return values
