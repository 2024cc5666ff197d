"""Loading a result's image on each GPU."""

from __future__ import annotations

import ctypes
import itertools
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from cubind._native import Handle, check, library
from cubind._request import encode_name
from cubind._scalars import Kind


class Parameter(NamedTuple):
    size: int | None
    kind: Kind


class Function(NamedTuple):
    handle: Handle
    parameters: list[Parameter] | None
    """None if not even their number is known."""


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
        parameters.append(Parameter(size if size > 0 else None, Kind(kind)))
    return parameters if size == 0 else None


class Modules:
    """Loads an image once per GPU, so that its kernels share their global variables."""

    def __init__(self, ptx: bytes = b"") -> None:
        self.ptx = ptx
        """Gives the parameter types of `extern "C"` kernels."""
        self.plans: dict[tuple[object, ...], Any] = {}
        """Kernel's cache. It is here because Result.kernel makes a new Kernel on each call."""
        self.shortcuts: dict[str, Callable[..., bool]] = {}
        """By kernel: the function that repeats its last launch of the usual kind."""
        self._modules: dict[int, Handle] = {}
        self._functions: dict[tuple[str, int], Function] = {}

    def function(self, image: bytes, symbol: str, device: int) -> Function:
        if (symbol, device) not in self._functions:
            load = (image, len(image), self.ptx, len(self.ptx), device)
            # If two threads load at once, setdefault gives both the same module.
            module = self._modules.get(device) or self._modules.setdefault(
                device, Handle.create("module", *load, by="module_load_with_ptx")
            )
            handle = Handle.create("kernel", module, encode_name(symbol, "the kernel's name"))
            self._functions.setdefault((symbol, device), Function(handle, _parameters_of(handle)))
        return self._functions[symbol, device]

    def __reduce__(self) -> tuple[type[Modules], tuple[bytes]]:
        return Modules, (self.ptx,)
