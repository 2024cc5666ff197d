"""How adapters reach cubind. The work is done by client/core/adapter_calls.cc, in this process."""

from __future__ import annotations

import contextlib
import ctypes
import enum
import functools
import hashlib
import json
import os
import re
import signal
import time
import traceback
from collections.abc import Iterator, Mapping
from typing import Any

_LIBRARIES = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
# Some file systems keep times in whole seconds.
_SETTLED_SECONDS = 2


class Kind(enum.Enum):
    """What an adapter keeps. Only for a compile do ranks wait for the one that is making it.

    Making any other may synchronize with the GPU or with other ranks, so waiting could hang.
    """

    COMPILE = enum.auto()
    GRAPH = enum.auto()
    START = enum.auto()
    TUNING = enum.auto()


class Code(enum.IntEnum):
    """What runs an adapter's files, as in artifact.proto. A pickle is host code."""

    DEVICE = 1
    HOST = 2


class NotCached(Exception):
    """The framework must make a result itself, through no fault. The message says why."""


@functools.cache
def _core() -> Any:
    # The shim knows how to keep the core's Protobuf apart from the program's.
    ctypes.CDLL(os.path.join(_LIBRARIES, "libcubind-shim.so")).cubind_open_core()
    core = ctypes.CDLL(os.path.join(_LIBRARIES, "libcubind-core.so"))
    core.cubind_adapter_open.restype = ctypes.c_void_p
    for name in ("variants", "fetch", "read", "store", "explain"):
        getattr(core, f"cubind_adapter_{name}").restype = ctypes.c_char_p
    return core


def _text(text: str) -> bytes:
    """A NUL would end the text for C, and make different keys equal."""
    return text.encode(errors="backslashreplace").replace(b"\0", b"\\0")


def digest(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()


def read_file(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.readall()


def _read_digest(path: str, *_stamp: int) -> str:
    digits = ctypes.create_string_buffer(65)
    if not _core().cubind_adapter_digest_file(os.fsencode(path), digits):
        raise OSError(f"cannot read {path}")
    return digits.value.decode()


_remembered_digest = functools.cache(_read_digest)


def file_digest(path: str) -> str:
    """A file's SHA-256. It is read again only if it has changed, or is too young to show that."""
    status = os.stat(path)
    if time.time() - status.st_ctime < _SETTLED_SECONDS:
        return _read_digest(path)
    return _remembered_digest(path, status.st_dev, status.st_ino, status.st_ctime_ns)


def key_of(value: Any) -> str:
    """A digest of the value as JSON, with `str` of what JSON lacks. A dictionary's order counts."""
    return digest(json.dumps(value, default=str).encode())


def _part_digests(parts: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """A short digest of each part, and of each entry of a part that is a dictionary."""
    for name, part in parts.items():
        if isinstance(part, dict):
            yield from _part_digests(part, f"{prefix}{name}: ")
        else:
            yield _text(f"{prefix}{name}").decode(), key_of(part)[:8]


def room_for_compiles(bytes_each: int) -> int:
    """How many compiles this process's cgroups have the cores and the free memory for."""
    return int(_core().cubind_adapter_room_for_compiles(ctypes.c_uint64(bytes_each)))


def tunes_again() -> bool:
    """Whether the user wants stored tuning results to be ignored and replaced."""
    return os.environ.get("CUBIND_RETUNE", "") not in ("", "0")


def check_version(framework: str, version: str, oldest: str, newest: str) -> None:
    """Raises NotCached unless the first two numbers of `version` are in the range."""
    low, own, high = ([*map(int, re.findall(r"\d+", one)[:2])] for one in (oldest, version, newest))
    if not low <= own <= high:
        raise NotCached(f"cubind does not know {framework} {version}")


def raise_if_from_signal_handler(error: Exception) -> None:
    handlers = (signal.getsignal(number) for number in signal.valid_signals())
    codes = [getattr(getattr(one, "func", one), "__code__", None) for one in handlers]
    if any(frame.f_code in codes for frame, _ in traceback.walk_tb(error.__traceback__)):
        raise error


class Adapter:
    """One kind of result that an adapter keeps. `name` is its engine in reports."""

    def __init__(self, name: str, kind: Kind = Kind.GRAPH, code: Code = Code.HOST) -> None:
        self.name, self.kind, self.code = name, kind, code

    def skip(self, reason: str, *, fault: bool = False) -> None:
        """Counts something that the adapter leaves alone, and that is not a request."""
        try:
            request = Request(self, "", {})
        except OSError as error:
            raise_if_from_signal_handler(error)
            _warn_of_missing_core(str(error))
            return
        request.explain(reason, fault=fault)
        request.close("skipped")

    def report(self, error: Exception, request: Request | None = None) -> None:
        """Counts an exception that the adapter has caught, and warns of the first fault.

        One that a signal handler raised, such as a timeout, is the program's own, and goes on.
        """
        raise_if_from_signal_handler(error)
        fault = not isinstance(error, NotCached)
        reason = f"{type(error).__name__}: {error}" if fault else str(error)
        (request.explain if request else self.skip)(reason, fault=fault)

    @contextlib.contextmanager
    def guard(self, request: Request | None = None) -> Iterator[None]:
        """Reports an exception in place of raising it. The framework's own path must follow."""
        try:
            yield
        except Exception as error:
            self.report(error, request)


@functools.cache
def _warn_of_missing_core(cause: str) -> None:
    with contextlib.suppress(OSError):
        os.write(2, _text(f"cubind: compiling without the cache: {cause}; reinstall cubind\n"))


class Request:
    """One result that a framework needs, and one row of the report. Use it in one thread at a time.

    `parts` has all that the result depends on, by name, so that `cubin explain` can say which one
    changed. `key` is for an adapter that makes their digest itself. A key may have several
    variants, for the adapter to choose from. A daemon that fails shows here only as a miss.
    """

    def __init__(
        self, adapter: Adapter, name: str, parts: Mapping[str, Any], key: str = ""
    ) -> None:
        self._waits = adapter.kind is Kind.COMPILE
        self._parts = parts
        texts = map(_text, (adapter.name, name[:200], key or key_of(parts)))
        self._handle = ctypes.c_void_p(_core().cubind_adapter_open(*texts, int(adapter.code)))

    def _call(self, function: str, *arguments: Any) -> Any:
        if not self._handle:
            raise ValueError("the request is closed")
        _between_calls.discard(self)
        answer = getattr(_core(), f"cubind_adapter_{function}")(self._handle, *arguments)
        _between_calls.add(self)
        return json.loads(answer)

    def variants(self) -> Any:
        """The names of the stored variants, the latest first."""
        return self._call("variants")

    def fetch(self, variant: str = "") -> dict[str, memoryview] | None:
        """The files by suffix. After a compile's miss, others wait for `store` or `close`."""
        while (size := self._call("fetch", _text(variant), self._waits)) == "waiting":
            pass
        if size is None:
            return None
        rest = memoryview(bytearray(size))
        lengths = self._call("read", (ctypes.c_char * size).from_buffer(rest))
        files = {}
        for suffix, length in (lengths or {}).items():
            files[suffix], rest = rest[:length], rest[length:]
        return files or None

    def store(self, files: Mapping[str, bytes], variant: str = "", **variant_parts: Any) -> bool:
        """Replaces the variant. Returns false if the files are unfit, as a cubin that is cut is."""
        pointers, sizes = ctypes.c_char_p * len(files), ctypes.c_size_t * len(files)
        contents = pointers(*files.values()), sizes(*map(len, files.values()))
        suffixes = pointers(*map(_text, files))
        parts = json.dumps(dict(_part_digests({**self._parts, **variant_parts}))).encode()
        return bool(self._call("store", _text(variant), parts, len(files), suffixes, *contents))

    def explain(self, reason: str, *, fault: bool = False) -> None:
        """Says why the result does not come from cubind. The first `fault` is also warned of."""
        if self._handle:
            self._call("explain", _text(reason), fault)

    def close(self, outcome: str | None = None) -> None:
        """`outcome` is `failed` if the framework could not make it. `unused` is not reported."""
        _between_calls.discard(self)
        handle, self._handle = self._handle, ctypes.c_void_p()
        if handle:
            _core().cubind_adapter_close(handle, outcome and _text(outcome))

    def __enter__(self) -> Request:
        return self

    def __exit__(self, error_type: Any, *_: object) -> None:
        self.close(error_type and "failed")


# A fork's copy of a request would keep its turn after this process has died.
_between_calls: set[Request] = set()


def _drop_inherited_requests() -> None:
    for request in list(_between_calls):
        request.close("unused")


os.register_at_fork(after_in_child=_drop_inherited_requests)
