"""Requests, and their conversion to the C API's handles."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Union, get_args

from cubind._errors import InvalidRequestError
from cubind._native import Handle, check, library

Format = Literal["auto", "cubin", "ptx", "ltoir", "fatbin"]
Engine = Literal["", "nvrtc", "nvcc", "ptxas"]
Text = Union[str, bytes]
PathName = Union[str, "os.PathLike[str]"]

# In the order of the C API's enum values.
FORMATS: tuple[Format, ...] = get_args(Format)

_SOURCE, _NAME, _OPTION, _NAME_EXPRESSION, _ARCH, _TOOLKIT, _WORKING_DIRECTORY = range(200, 207)
_DRIVER, _FORMAT, _EXTRA_OUTPUT, _DROP_UNSUPPORTED, _VERBATIM = range(231, 236)
_CACHE_ONLY, _BACKGROUND, _TIMEOUT_MS = range(237, 240)
_HEADER = 260
_LINK_FIELDS = {"source": 261, "object": 262, "library": 263}


@dataclass(frozen=True)
class LinkInput:
    """Device code to link with the program: `LinkInput("library", "cudadevrt")`, more CUDA C++,
    or an object such as a relocatable cubin or LTO-IR."""

    kind: Literal["source", "object", "library"]
    name: str
    content: Text = field(default=b"", repr=False)


@dataclass(frozen=True)
class Request:
    """One image to be made."""

    source: Text = field(repr=False)
    arch: str | Sequence[str] | None = None
    """`sm_90`, `9.0a`, `8.0;9.0+PTX`, or a list of such. None is the calling thread's GPU."""
    options: Sequence[str] = ()
    """NVRTC's options, one word each."""
    name_expressions: Sequence[str] = ()
    """Kernels that are not `extern "C"`, such as `scale<float>`."""
    headers: Mapping[str, Text] = field(default_factory=dict, repr=False)
    """Headers that are not on disk, by the name that `#include` spells."""
    name: PathName = ""
    """The program's path, for the log and for quoted includes. It is not read."""
    format: Format = "auto"
    """`auto` is a cubin for one arch, and a fatbin for several."""
    link: Sequence[LinkInput] = ()
    extra_outputs: Sequence[Format] = ()
    """What `Result.outputs` should hold."""
    toolkit: str = ""
    """A version such as `13` or `13.0`, or a digest. Empty lets the daemon choose."""
    driver: str = ""
    """The CUDA version of the driver that will load the image, such as `12.4`."""
    drop_unsupported_targets: bool = False
    verbatim: bool = False
    """Use the arguments as NVRTC does: add no include folder, and take the arch from `options`."""
    working_directory: PathName = ""
    cache_only: bool = False
    """Raise NotCachedError rather than compile."""
    background: bool = False
    """Let other requests go first."""
    timeout: float | None = None
    """In seconds."""
    engine: Engine = ""
    """Empty is NVRTC, or ptxas if `name` ends in `.ptx`."""


def encode(text: object, what: str) -> bytes:
    if isinstance(text, (bytes, bytearray, memoryview)):
        return bytes(text)
    if not isinstance(text, str):
        raise TypeError(f"{what} must be str or bytes, not {type(text).__name__}")
    return text.encode(errors="surrogateescape")


def encode_each(texts: Iterable[object], what: str) -> list[bytes]:
    if isinstance(texts, (str, bytes)):
        raise TypeError(f"{what} must be a list, such as [{texts!r}]")
    return [encode(text, f"each of {what}") for text in texts]


def encode_name(name: object, what: str) -> bytes:
    """Encodes a C string, and refuses a NUL, which would truncate it."""
    encoded = encode(name, what)
    if b"\0" in encoded:
        raise InvalidRequestError(f"{what} has a NUL in it: {name!r}")
    return encoded


def milliseconds(seconds: float, what: str) -> int:
    if not seconds > 0:
        raise InvalidRequestError(f"{what} must be more than 0 seconds, not {seconds}")
    return math.ceil(min(seconds * 1000, 2**31 - 1))


def _format_number(name: Format) -> int:
    if name not in FORMATS:
        raise InvalidRequestError(f"unknown format {name!r}; use one of {', '.join(FORMATS)}")
    return FORMATS.index(name)


def _driver_number(version: str) -> int:
    found = re.fullmatch(r"([1-9]\d)(?:\.(\d\d?))?", str(version))
    if not found:
        raise InvalidRequestError(f"driver must be a CUDA version such as '12.4', not {version!r}")
    return 1000 * int(found[1]) + 10 * int(found[2] or 0)


def _add_file(handle: Handle, kind: int, name: str, content: Text) -> None:
    data = encode(content, f"the content of {name!r}")
    label = encode_name(name, "a file's name")
    check(library().cubind_request_add_file(handle, kind, label, data, len(data)))


def _arch_list(arch: object) -> bytes:
    if isinstance(arch, Iterable) and not isinstance(arch, (str, bytes)):
        return b",".join(encode_each(arch, "arch"))
    return b"" if arch is None else encode(arch, "arch")


def to_native(request: Request) -> Handle:
    handle = Handle.create("request")
    handle.set_text(_SOURCE, encode(request.source, "source"))
    handle.set_text(_ARCH, _arch_list(request.arch))
    handle.set_text(_NAME, os.fsencode(request.name))
    handle.set_text(_TOOLKIT, encode(request.toolkit, "toolkit"))
    handle.set_text(_WORKING_DIRECTORY, os.fsencode(request.working_directory))
    for option in encode_each(request.options, "options"):
        handle.set_text(_OPTION, option)
    if request.engine:
        handle.set_text(_OPTION, b"--engine=" + encode(request.engine, "engine"))
    for expression in encode_each(request.name_expressions, "name_expressions"):
        handle.set_text(_NAME_EXPRESSION, expression)
    for name, content in request.headers.items():
        _add_file(handle, _HEADER, name, content)
    for item in request.link:
        if not isinstance(item, LinkInput) or item.kind not in _LINK_FIELDS:
            raise TypeError(f"link takes LinkInput of kind {', '.join(_LINK_FIELDS)}, not {item!r}")
        _add_file(handle, _LINK_FIELDS[item.kind], item.name, item.content)

    numbers = [
        (_FORMAT, _format_number(request.format)),
        *((_EXTRA_OUTPUT, _format_number(name)) for name in request.extra_outputs),
        (_DRIVER, _driver_number(request.driver) if request.driver else 0),
        (_DROP_UNSUPPORTED, bool(request.drop_unsupported_targets)),
        (_VERBATIM, bool(request.verbatim)),
        (_CACHE_ONLY, bool(request.cache_only)),
        (_BACKGROUND, bool(request.background)),
        (_TIMEOUT_MS, 0 if request.timeout is None else milliseconds(request.timeout, "timeout")),
    ]
    for number_field, number in numbers:
        if number:
            handle.set_number(number_field, number)
    return handle
