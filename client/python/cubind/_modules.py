"""Loading a result's image on each GPU."""

from __future__ import annotations

import ctypes
import itertools
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from cubind._native import Handle, check, decode, library
from cubind._request import encode_name
from cubind._scalars import Kind, Parameter


class Function(NamedTuple):
    handle: Handle
    parameters: list[Parameter] | None
    """None if not even their number is known."""
    type_problem: str | None
    """Why types that the kernel's source declares are not known."""


def current_device() -> int:
    device = ctypes.c_int()
    check(library().cubind_current_device(ctypes.byref(device)))
    return device.value


def declarations_in(ptx: bytes) -> bytes:
    """Shortens a compiler's PTX to its kernels' declarations, so that a Result stays small. PTX
    that is laid out in another way, or may have a kernel in a comment, is kept whole."""
    found = re.findall(rb"\.entry [\w$]+\((?:\n\t\.param [^\n/]*)*\n?\)", ptx)
    return b"\n".join(found) if len(found) == ptx.count(b".entry") and b"/*" not in ptx else ptx


def _parameters_of(kernel: Handle) -> list[Parameter] | None:
    parameters: list[Parameter] = []
    for index in itertools.count():
        size = library().cubind_kernel_parameter_size(kernel, index)
        kind = library().cubind_kernel_parameter_kind(kernel, index)
        if kind < 0:
            break
        lanes = ctypes.c_size_t()
        name = library().cubind_kernel_parameter_type(kernel, index, lanes)
        known_size = size if size > 0 else None
        parameters.append(Parameter(known_size, Kind(kind), name and decode(name), lanes.value))
    return parameters if size == 0 else None


class Modules:
    """Loads an image once per GPU, so that its kernels share their global variables."""

    def __init__(self, ptx: bytes = b"", from_ptx: bool = False) -> None:
        self.ptx = ptx
        """The kernels' declarations. In a pickle, their C++ types follow as comments."""
        self.from_ptx = from_ptx
        """Whether the source was PTX, so that there are no further types to know."""
        self.origin: tuple[Handle, bytes] | None = None
        """What can find the C++ types, and the image that it made. A pickle has none."""
        self.plans: dict[tuple[object, ...], Any] = {}
        """Kernel's cache. It is here because Result.kernel makes a new Kernel on each call."""
        self.shortcuts: dict[str, Callable[..., bool]] = {}
        """By kernel: the function that repeats its last launch of the usual kind."""
        self._modules: dict[int, Handle] = {}
        self._functions: dict[tuple[str, int], Function] = {}

    def function(self, image: bytes, symbol: str, device: int) -> Function:
        if (symbol, device) not in self._functions:
            # If two threads load at once, setdefault gives both the same module.
            module = self._modules.get(device) or self._modules.setdefault(
                device, self._load(image, device)
            )
            handle = Handle.create("kernel", module, encode_name(symbol, "the kernel's name"))
            problem = None if self.from_ptx else library().cubind_kernel_type_problem(handle)
            function = Function(handle, _parameters_of(handle), problem and decode(problem))
            self._functions.setdefault((symbol, device), function)
        return self._functions[symbol, device]

    def _load(self, image: bytes, device: int) -> Handle:
        texts = (image, len(image), self.ptx, len(self.ptx))
        if self.origin is None:
            return Handle.create("module", *texts, device, by="module_load_with_ptx")
        return Handle.create("module", *texts, self.origin[0], device, by="module_load_with_origin")

    def __reduce__(self) -> tuple[type[Modules], tuple[bytes, bool]]:
        # The types are found now, so that the pickle needs no daemon and gives no source away.
        types = ctypes.c_char_p()
        if self.origin is not None:
            origin, image = self.origin
            texts = (image, len(image), self.ptx, len(self.ptx))
            check(library().cubind_origin_text(origin, *texts, types))
        return Modules, (self.ptx + (types.value or b""), self.from_ptx)
