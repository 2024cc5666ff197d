"""Keeps what Warp's compilers make of a module's generated source, and its MathDx routines.

It wraps the calls that Warp makes when its own folder lacks a result. Warp's key is not used: it
has 28 bits, and no header.
"""

from __future__ import annotations

import functools
import inspect
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from . import client, machine, reuse

MODULES = ["warp._src.build"]
SYMBOLS = ["wp_init"]
CACHE_VARIABLES = ["WARP_CACHE_PATH"]
_FOR_GPU = client.Adapter("warp", client.Kind.COMPILE, client.Code.DEVICE)
_FOR_CPU = client.Adapter("warp", client.Kind.COMPILE, client.Code.HOST)

# Raise this when modules that are already stored must be compiled again.
_KEY_VERSION = 1

# They ask for the compilers' own output, or give them options and files that no key covers.
_REAL_COMPILE_VARIABLE = re.compile(r"WARP_(DEBUG|DUMP_LTOIR)$|LIBMATHDX_|NV_NVVM_VERSION$")
# Those of clang's flags that name no file.
_PLAIN_FLAG = re.compile(r"-(O\w*|W[\w=-]+|[DU]\w+(=\w*)?|m[\w.+=-]+|f(no-)?[a-z-]*math[a-z-]*)")
_ORIGIN_COMMENT = re.compile(rb"^// /.*:\d+\n(?=static )", re.MULTILINE)
_GAP = rb"(?:[ \t]|/\*(?s:.*?)\*/)*"
_INCLUDE = re.compile(
    rb"(?:#|%:)"
    + _GAP
    + rb"(?:include_next|include|import|embed)\b"
    + _GAP
    + rb'(?:"(.*?)"|<(.*?)>)?'
)
_HAS_INCLUDE = re.compile(rb'__has_include(?:_next)?\s*\(\s*(?:"(.*?)"|<(.*?)>)?')
_UNKEYED = (b"__DATE__", b"__TIME__", b"__TIMESTAMP__", b".incbin")

# What each path held when this process first looked. Warp's precompiled headers still have that.
_first_digests: dict[str, str | None] = {}


def _runtime() -> Any:
    return sys.modules["warp._src.context"].runtime


def _included_names(text: bytes) -> Iterator[str]:
    """Every header that the text may include or probe, whichever macros are defined."""
    text = re.sub(rb"\\[ \t]*\n", b"", text.replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
    if b"\0" in text:
        raise client.NotCached("one of its headers is binary or in UTF-16")
    for word in filter(text.__contains__, _UNKEYED):
        raise client.NotCached(f"it uses {word.decode()}")
    for found in (*_INCLUDE.finditer(text), *_HAS_INCLUDE.finditer(text)):
        before = text[text.rfind(b"\n", 0, found.start()) + 1 : found.start()]
        if name := found[1] or found[2]:
            yield os.fsdecode(name)
        elif b"//" not in before.rpartition(b"*/")[2]:
            raise client.NotCached("a macro names one of its headers")


@functools.cache
def _names_in(path: str) -> list[str]:
    return list(_included_names(Path(path).read_bytes()))


def _headers(source: bytes, folders: list[str]) -> list[Any]:
    """Each file that an include might find, by its name and its place in the search."""
    headers: list[Any] = []
    pending = [("", name) for name in _included_names(source)]
    searched, scanned = set(), set()
    for beside, name in pending:
        for place, folder in enumerate([beside, *folders]):
            path = os.path.join(folder, name)
            if not folder or (place, path) in searched:
                continue
            searched.add((place, path))
            digest = client.file_digest(path) if os.path.isfile(path) else None
            if _first_digests.setdefault(path, digest) != digest:
                raise client.NotCached(f"{name} has changed since this process first compiled")
            if digest:
                headers.append([name, place, digest])
                parent = os.path.realpath(os.path.dirname(path))
                if (parent, digest) not in scanned:
                    scanned.add((parent, digest))
                    pending += [(parent, one) for one in _names_in(path)]
    return headers


class _Build(reuse.Call):
    """A call that writes files. `outputs` has their paths by their suffixes in the Artifact."""

    outputs: dict[str, Path]

    def compiler_parts(self, library: Any) -> dict[str, Any]:
        warp = sys.modules["warp"]
        if not warp.config.cache_kernels:
            raise client.NotCached("warp.config.cache_kernels is off")
        if warp.config.log_level <= warp.LOG_DEBUG:
            raise client.NotCached("the compiler's log is asked for")
        for name in filter(_REAL_COMPILE_VARIABLE.match, list(os.environ)):
            raise client.NotCached(f"{name} is set")
        if hasattr(library, "nvrtcCompileProgram"):
            raise client.NotCached("this build of Warp uses the machine's NVRTC")
        return {"version": _KEY_VERSION, "compiler": client.file_digest(library._name)}

    def load(self, files: Mapping[str, memoryview]) -> Any:
        for suffix, path in self.outputs.items():
            if not files.get(suffix):
                raise ValueError(f"the stored {self.name()} lacks its .{suffix} file")
            path.write_bytes(files[suffix])

    def save(self, result: Any) -> dict[str, bytes]:
        return {suffix: path.read_bytes() for suffix, path in self.outputs.items()}


class _Module(_Build):
    """One call of `build_cuda` or `build_cpu`, with all its arguments by name."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        self._options = dict(arguments)
        self._is_for_cpu = "cpp_path" in arguments
        source, output = (
            ("cpp_path", "obj_path") if self._is_for_cpu else ("cu_path", "output_path")
        )
        self._source, path = Path(self._options.pop(source)), Path(self._options.pop(output))
        # The output's suffix chooses between a cubin, PTX and LTO IR.
        self.outputs = {path.suffix[1:]: path}
        self._options.pop("pch_dir")
        self._extra_folders = [*map(os.path.realpath, self._options.pop("extra_include_dirs"))]
        for name in arguments.keys() & {"ltoirs", "fatbins"}:
            self._options[name] = [client.digest(one) for one in arguments[name] or ()]
        self._parts: dict[str, Any] = {}

    def name(self) -> str:
        return re.sub(r"_[0-9a-f]{7}$", "", self._source.stem)

    def _current_parts(self) -> dict[str, Any]:
        options = self._options
        for name in filter(options.get, ("compile_time_trace", "llvm_cuda", "verbose")):
            raise client.NotCached(f"{name} is set")
        for flag in options.get("extra_flags", "").split():
            if not _PLAIN_FLAG.fullmatch(flag):
                raise client.NotCached(f"it has the compiler flag {flag}")
        parts = self.compiler_parts(_runtime().llvm if self._is_for_cpu else _runtime().core)
        native = os.path.join(sys.modules["warp._src.build"].warp_home, "native")
        folders, source = [native, *self._extra_folders], self._source.read_bytes()
        # NVRTC also looks in the working folder, and clang in the source's and in ./include.
        implied = [os.getcwd(), os.path.abspath("include"), str(self._source.parent)]
        shows_paths = self._is_for_cpu or options["lineinfo"] or options["config"] == "debug"
        return parts | {
            "source": client.digest(_ORIGIN_COMMENT.sub(b"\n", source)),
            "options": [options, list(self.outputs)],
            "headers": _headers(source, folders + implied),
            "paths": shows_paths and [self._source.name, *folders],
            "machine": self._is_for_cpu and machine.processor(),
        }

    def key_parts(self) -> dict[str, Any]:
        self._parts = self._current_parts()
        return self._parts

    def save(self, result: None) -> dict[str, bytes]:
        if self._current_parts() != self._parts:
            raise client.NotCached("its files changed during the compile")
        return super().save(result)


class _Routine(_Build):
    """One call of a MathDx generator: its output paths, a symbol, and numbers."""

    def __init__(self, function: str, arguments: tuple[Any, ...]) -> None:
        suffixes = ["fatbin", "ltoir"] if function == "solver" else ["ltoir"]
        self.outputs = {one: Path(os.fsdecode(path)) for one, path in zip(suffixes, arguments)}
        self._symbol, *self._numbers = arguments[len(suffixes) :]
        # An FFT also gives the size of its shared memory, through a pointer.
        self._shared_bytes = self._numbers.pop()._obj if function == "fft" else None

    def name(self) -> str:
        return os.fsdecode(self._symbol)

    def key_parts(self) -> dict[str, Any]:
        options = [os.fsdecode(self._symbol), self._numbers, list(self.outputs)]
        return self.compiler_parts(_runtime().core) | {"options": options}

    def load(self, files: Mapping[str, memoryview]) -> bool:
        super().load(files)
        if self._shared_bytes is not None:
            self._shared_bytes.value = int(bytes(files["shared_bytes"]))
        return True

    def save(self, result: bool) -> dict[str, bytes]:
        if not result:
            raise client.NotCached("MathDx has no such routine")
        files = super().save(result)
        if self._shared_bytes is not None:
            files["shared_bytes"] = b"%d" % self._shared_bytes.value
        return files


def _wrap(adapter: client.Adapter, plain: Any, describe: Callable[..., _Build]) -> Any:
    @functools.wraps(plain)
    def build(*args: Any, **kwargs: Any) -> Any:
        call = None
        with adapter.guard():
            call = describe(*args, **kwargs)
        make = functools.partial(plain, *args, **kwargs)
        return reuse.serve(adapter, call, make) if call else make()

    return build


def _describe_module(signature: inspect.Signature, *args: Any, **kwargs: Any) -> _Module:
    call = signature.bind(*args, **kwargs)
    call.apply_defaults()
    return _Module(call.arguments)


@functools.cache
def _wrap_generators(core: Any) -> None:
    for name in ("dot", "fft", "solver"):
        plain = getattr(core, f"wp_cuda_compile_{name}")
        wrapped = _wrap(_FOR_GPU, plain, lambda *args, name=name: _Routine(name, args))
        setattr(core, f"wp_cuda_compile_{name}", wrapped)


def install(build: Any) -> None:
    client.check_version("Warp", sys.modules["warp.config"].version, "1.18", "1.20")
    for name, adapter in (("build_cuda", _FOR_GPU), ("build_cpu", _FOR_CPU)):
        plain = getattr(build, name)
        describe = functools.partial(_describe_module, inspect.signature(plain))
        setattr(build, name, _wrap(adapter, plain, describe))
    plain_build_lto = build._build_lto_base

    @functools.wraps(plain_build_lto)
    def build_lto(*args: Any, **kwargs: Any) -> Any:
        # Only now has Warp loaded its library and declared the generators' parameters.
        with _FOR_GPU.guard():
            _wrap_generators(_runtime().core)
        return plain_build_lto(*args, **kwargs)

    build._build_lto_base = build_lto
