"""Results, and their conversion from the C API's handles."""

from __future__ import annotations

import ctypes
import functools
import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field

from cubind._convert import formats_of, is_ptx
from cubind._errors import Error
from cubind._kernel import Kernel
from cubind._modules import Modules, declarations_in
from cubind._native import Handle, decode, library, take_error
from cubind._request import FORMATS, Format, Request, encode
from cubind._resources import KernelInfo, KernelTable, read_kernels

_IMAGE, _LOG, _CACHE, _KEY, _TOOLKIT, _EFFECTIVE_OPTION, _ARCH, _OUTPUT = range(300, 308)
_FORMAT, _COMPILE_MICROSECONDS, _IN_PROCESS = range(330, 333)


@dataclass(frozen=True)
class Result:
    """A compiled program. It can be pickled."""

    image: bytes = field(repr=False)
    format: Format
    lowered_names: dict[str, str]
    """The mangled name for each name expression."""
    log: str
    """The compiler's warnings."""
    cache: str
    """`miss`, `memory`, `disk`, `shared` or `joined`."""
    key: str
    toolkit: str
    targets: tuple[str, ...]
    """What the image holds, such as `sm_90`."""
    effective_options: tuple[str, ...] = field(repr=False)
    outputs: dict[Format, bytes] = field(repr=False)
    """The request's `extra_outputs`."""
    compile_seconds: float
    """How long the compiler took when it did the work."""
    in_process: bool
    """Whether the fallback compiled it."""
    _modules: Modules = field(default_factory=Modules, init=False, repr=False, compare=False)

    @functools.cached_property
    def kernels(self) -> Mapping[str, KernelInfo]:
        """Each kernel's registers and memory, under the names that `kernel` takes. It needs no GPU.
        LTO-IR has no kernels until it is linked."""
        found = [] if self.format == "ltoir" else read_kernels(self.image, self.log)
        return KernelTable(found, self.lowered_names)

    def kernel(self, name: str) -> Kernel:
        """The kernel with this name expression, `extern "C"` name or mangled name."""
        return Kernel(name, self.lowered_names.get(name, name), self.image, self._modules)


def _bytes(result: Handle, which: int, index: int = 0) -> bytes | None:
    size = ctypes.c_size_t()
    data = library().cubind_result_text(result, which, index, ctypes.byref(size))
    return ctypes.string_at(data, size.value) if data else None


def _text(result: Handle, which: int) -> str:
    return decode(_bytes(result, which) or b"")


def _texts(result: Handle, which: int) -> list[str]:
    texts = (_bytes(result, which, index) for index in itertools.count())
    return [decode(text) for text in iter(texts.__next__, None)]


def outcome_of(pending: Handle, request: Request) -> Result | Error:
    """Waits for a compile, and reads its outcome."""
    lib = library()
    result = Handle("result")
    failure = lib.cubind_pending_get(pending, result.out())
    # NVRTC leaves a NUL after an error from ptxas.
    log = _text(result, _LOG).replace("\0", "")
    if failure:
        error = take_error(failure, log)
        error.request = request
        return error
    names = request.name_expressions
    lowered = {
        name: lib.cubind_result_lowered_name(result, encode(name, "a name expression"))
        for name in ([names] if isinstance(names, str) else names)
    }
    wanted = formats_of(request.extra_outputs)
    outputs = {name: _bytes(result, _OUTPUT, FORMATS.index(name)) for name in wanted}
    made = Result(
        image=_bytes(result, _IMAGE) or b"",
        format=FORMATS[lib.cubind_result_number(result, _FORMAT)],
        lowered_names={name: decode(symbol) for name, symbol in lowered.items() if symbol},
        log=log,
        cache=_text(result, _CACHE),
        key=_text(result, _KEY),
        toolkit=_text(result, _TOOLKIT),
        targets=tuple(dict.fromkeys(filter(None, _texts(result, _ARCH)))),
        effective_options=tuple(_texts(result, _EFFECTIVE_OPTION)),
        outputs={name: content for name, content in outputs.items() if content},
        compile_seconds=lib.cubind_result_number(result, _COMPILE_MICROSECONDS) / 1e6,
        in_process=bool(lib.cubind_result_number(result, _IN_PROCESS)),
    )
    made._modules.ptx = declarations_in(_bytes(result, _OUTPUT, FORMATS.index("ptx")) or b"")
    made._modules.from_ptx = is_ptx(request)
    made._modules.origin = Handle.create("origin", result), made.image
    return made
