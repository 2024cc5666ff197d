"""Turns a launch's arguments into bytes.

Whatever depends only on the arguments' types is decided once, so that a later launch with the same
types reads each array's address and makes one call of `struct.pack`.
"""

from __future__ import annotations

import ctypes
import functools
import struct
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from cubind._arrays import NOT_CONTIGUOUS, framework_of, items_of
from cubind._modules import Function
from cubind._native import Handle, library, take_error
from cubind._scalars import Parameter, pack_scalar, struct_code
from cubind._tensor_map import TensorMap
from cubind._views import Layout, View, view_of

NOT_QUICK = (struct.error, OverflowError)

_ADDRESS = struct.Struct("=Q")
_NEVER_ARRAYS = (
    *(int, float, complex, tuple, list, bytes, type(None)),
    *(ctypes._SimpleCData, ctypes.Structure),
)


def _refusal(name: str, index: int, why: object) -> TypeError:
    return TypeError(f"argument {index + 1} of {name}: {why}")


class Plan:
    """Which of a kernel's arguments are arrays, for one list of argument types."""

    def __init__(self, name: str, types: Sequence[type]) -> None:
        self.name, self.types = name, types
        found = {index: f for index, cls in enumerate(types) if (f := framework_of(cls))}
        self.locators = {index: framework.locate for index, framework in found.items()}
        self.frameworks = set(found.values())
        numpy = sys.modules.get("numpy")
        scalars = _NEVER_ARRAYS if numpy is None else (*_NEVER_ARRAYS, numpy.generic)
        # Only the value can tell whether one of these is an array.
        self.undecided = [
            index
            for index, cls in enumerate(types)
            if index not in found and not issubclass(cls, scalars)
        ]
        self.packers: dict[int, Packer] = {}
        self.shortcuts: dict[int, Callable[..., bool] | None] = {}
        """Both are by GPU."""

    def locate(self, values: list[Any]) -> set[int]:
        """Replaces each framework's array with its address, and returns the arrays' GPUs."""
        devices = set()
        try:
            for index, locate in self.locators.items():
                values[index], device = locate(values[index])
                devices.add(device)
        except TypeError as error:
            raise _refusal(self.name, index, error) from None
        return devices

    def views(self, values: Sequence[Any]) -> dict[int, View]:
        """The other arrays, and those behind tensor maps."""
        views = {}
        for index in self.undecided:
            value = values[index]
            try:
                is_map = isinstance(value, TensorMap)
                view = (value._lasting_view or view_of(value.array)) if is_map else view_of(value)
            except TypeError as error:
                raise _refusal(self.name, index, error) from None
            if view:
                views[index] = view
        return views

    def export(self, values: list[Any], views: dict[int, View], stream: int) -> None:
        """Replaces each viewed array with its Layout, and each tensor map with its bytes."""
        for index, view in views.items():
            try:
                # Asked for a tensor map too, because it makes a DLPack producer order its work.
                layout = None if view.framework else view.layout(stream)
            except TypeError as error:
                raise _refusal(self.name, index, error) from None
            value = values[index]
            values[index] = bytes(value) if isinstance(value, TensorMap) else layout


class Slot:
    """One parameter of a loaded kernel."""

    def __init__(self, name: str, index: int, parameter: Parameter, kernel: Handle) -> None:
        self._name, self._index, self.parameter, self._kernel = name, index, parameter, kernel
        self._taken: set[object] = set()
        """The dtypes that have passed the check."""

    def _check_items(self, dtype: str, size: int, read_only: bool = False) -> None:
        if (dtype, size, read_only) in self._taken:
            return
        check_array = library().cubind_kernel_check_array
        if error := check_array(self._kernel, self._index, dtype.encode(), size, read_only):
            raise _refusal(self._name, self._index, f"it {take_error(error)}")
        self._taken.add((dtype, size, read_only))

    def takes(self, array: Any) -> bool:
        """True, or a TypeError, for the dtype of a framework's array."""
        if array.dtype not in self._taken:
            self._check_items(*items_of(array))
            self._taken.add(array.dtype)
        return True

    def convert(self, is_address: bool, value: Any) -> bytes:
        if isinstance(value, Layout):
            if not value.is_contiguous():
                raise _refusal(self._name, self._index, NOT_CONTIGUOUS)
            self._check_items(value.dtype, value.item_size, bool(value.read_only))
            is_address, value = True, value.address
        try:
            packed = _ADDRESS.pack(value) if is_address else pack_scalar(value, self.parameter)
        except TypeError as error:
            raise _refusal(self._name, self._index, error) from None
        if self.parameter.size not in (None, len(packed)):
            why = f"it has {len(packed)} bytes, and the parameter {self.parameter.size}"
            raise _refusal(self._name, self._index, why)
        return packed


class Packer:
    """Packs a Plan's arguments for a loaded kernel."""

    def __init__(self, plan: Plan, function: Function) -> None:
        count, known = len(plan.types), function.parameters
        if known is not None and len(known) != count:
            raise TypeError(f"{plan.name} takes {len(known)} arguments, not {count}")
        if function.type_problem and count:
            warnings.warn(
                f"the parameter types of {plan.name} are not known, because "
                f"{function.type_problem}. The arrays' dtypes and the integers' signs are not "
                "checked. To have them checked, compile its source again",
                RuntimeWarning,
                stacklevel=5,
            )
        self._addresses = set(plan.locators)
        self.slots = [
            Slot(plan.name, index, parameter, function.handle)
            for index, parameter in enumerate([Parameter(None)] * count if known is None else known)
        ]
        self._converters = [
            functools.partial(slot.convert, index in self._addresses)
            for index, slot in enumerate(self.slots)
        ]
        self._handle = function.handle
        self.kernel: int = self._handle._as_parameter_.value or 0

        self.sizes = _size_array([slot.parameter.size or 0 for slot in self.slots])
        self.layout: struct.Struct | None = None
        """Packs the arguments to the sizes `sizes`, once those in `converted` have been. It may
        raise NOT_QUICK where `pack` would convert or explain. None if a size is not known."""
        self.converted: dict[int, Callable[[Any], bytes]] = {}
        if all(self.sizes):
            codes = [self._code(index, cls) for index, cls in enumerate(plan.types)]
            self.converted = {i: self._converters[i] for i, code in enumerate(codes) if not code}
            fields = (code or f"{size}s" for code, size in zip(codes, self.sizes))
            self.layout = struct.Struct("=" + "".join(fields))

    def _code(self, index: int, value_type: type) -> str | None:
        if index not in self._addresses:
            return struct_code(value_type, self.slots[index].parameter)
        return "Q" if self.sizes[index] == _ADDRESS.size else None

    def pack(self, values: list[Any]) -> tuple[bytes, ctypes.Array[ctypes.c_size_t]]:
        """The arguments without padding, and each one's size."""
        if self.layout:
            ready = list(values)
            for index, convert in self.converted.items():
                ready[index] = convert(ready[index])
            try:
                return self.layout.pack(*ready), self.sizes
            except NOT_QUICK:
                pass
        packed = [convert(value) for convert, value in zip(self._converters, values)]
        return b"".join(packed), _size_array([len(value) for value in packed])


def _size_array(sizes: Sequence[int]) -> ctypes.Array[ctypes.c_size_t]:
    return (ctypes.c_size_t * len(sizes))(*sizes)
