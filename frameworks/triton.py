"""Keeps Triton's kernels in cubind, under a key that includes what tracing produced.

Triton's own key misses much that a kernel depends on. So `triton.compile` is always told that it
has a miss, traces the kernel, and hands the first IR to its cache manager. Only then is the kernel
looked for, in Triton's folder and in the daemon. If it is found, the compile is started again and
told of a hit. Otherwise it goes on, with the daemon's turn. Either way, the kernel is traced once.

A failure here also starts the compile again, with Triton's own manager.
"""

from __future__ import annotations

import atexit
import contextlib
import copy
import functools
import hashlib
import json
import os
import re
import shutil
import struct
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from . import client

_ENGINE = "triton"
# Raise this when kernels that are already stored must be compiled again.
_KEY_VERSION = 2

# Knobs that change a kernel's files. Triton's key has some only if their variable is set.
_KEYED_KNOBS = (
    "compilation.disable_line_info",
    "compilation.dump_ir_extract_di_local_variables",
    "compilation.enable_asan",
    "compilation.instrumentation_mode",
    "compilation.store_binary_only",
    "nvidia.disable_ptxas_opt",
)
# Settings that ask for the compiler's own output, or that bring in code which no key covers.
_REAL_COMPILE_KNOBS = (
    "amd.dump_amdgcn",
    "amd.dump_mir",
    "amd.swap_mir",
    "compilation.always_compile",
    "compilation.dump_ir",
    "compilation.override",
    "compilation.use_ir_loc",
    "nvidia.dump_nvptx",
    "nvidia.dump_ptxas_log",
    "runtime.add_stages_inspection_hook",
)
_REAL_COMPILE_VARIABLES = (
    "LLVM_ENABLE_TIMING",
    "LLVM_IR_ENABLE_DUMP",
    "LLVM_PASS_PLUGIN_PATH",
    "MLIR_ENABLE_DIAGNOSTICS",
    "MLIR_ENABLE_DUMP",
    "MLIR_ENABLE_TIMING",
    "TRITON_ENABLE_LLVM_DEBUG",
    "TRITON_LLVM_DEBUG_ONLY",
    "TRITON_PARTITION_SCHEDULING_ENABLE_DUMP_DOT",
    "TRITON_PASS_PLUGIN_PATH",
    "TRITON_PLUGIN_PATHS",
    "TRITON_REPRODUCER_PATH",
)

# MLIR writes a quote inside a string as \22, so a string ends at the next quote.
_SYMBOL = r'@(?:"[^"]*"|[\w$.]+)'
_PRIVATE_FUNCTION = re.compile(rf"^\s*tt\.func private ({_SYMBOL})", re.MULTILINE)
_SYMBOL_OR_STRING = re.compile(rf'{_SYMBOL}|"[^"]*"(?P<position>:\d+:\d+)?')

# Starts the name of the file that says which key a kernel's folder belongs to.
_RECORD_PREFIX = "cubind-"

# Each function of Triton's backends as it was imported: its class or module, its name, and itself.
_backend_functions: list[tuple[Any, str, Any]] = []
_current_compile: ContextVar[_Compile] = ContextVar("cubind_triton_compile")


class _StartAgain(BaseException):
    """Ends `triton.compile`, so that it can be called anew."""


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _knob(name: str) -> Any:
    """None if this version of Triton lacks it."""
    group, _, knob = name.partition(".")
    return getattr(getattr(sys.modules["triton.knobs"], group, None), knob, None)


def _portable_ir(ir: str) -> str:
    """The IR without its source files' paths and its private functions' names.

    Those names hold the name of a Python module, which Inductor makes differently for each rank.
    """
    private = {name: f"@{index}" for index, name in enumerate(_PRIVATE_FUNCTION.findall(ir))}
    return _SYMBOL_OR_STRING.sub(lambda it: it["position"] or private.get(it[0], it[0]), ir)


def _key_of(triton_hash: str, ir: str, options: dict[str, Any]) -> str:
    ptxas_options = options.get("ptx_options") or _knob("nvidia.ptxas_options") or ""
    ptxas_files = [Path(word) for word in re.split("[ =,]", ptxas_options) if os.path.isfile(word)]
    parts = [
        _KEY_VERSION,
        triton_hash,
        _portable_ir(ir),
        [str(_knob(name)) for name in _KEYED_KNOBS],
        [_digest(path.read_bytes()) for path in ptxas_files],
    ]
    return _digest(json.dumps(parts).encode())


def _reasons_for_a_real_compile(options: dict[str, Any]) -> Iterator[str]:
    for name in _REAL_COMPILE_KNOBS:
        if _knob(name):
            yield f"triton.knobs.{name} is set"
    for name in _REAL_COMPILE_VARIABLES:
        if os.environ.get(name, "").lower() not in ("", "0", "false", "off"):
            yield f"{name} is set"
    if options.get("ir_override"):
        yield "the option ir_override is set"
    # Triton 3.6 keeps registered passes in the backend's class, and 3.9 in a module of their own.
    if getattr(sys.modules.get("triton._instrumentation"), "_callbacks", None) or any(
        getattr(backend.compiler, "instrumentation", None)
        for backend in sys.modules["triton.backends"].backends.values()
    ):
        yield "a compiler pass is registered"
    for owner, name, function in _backend_functions:
        if vars(owner).get(name) is not function:
            yield f"the program has replaced {owner.__name__}.{name}"


def _is_cut_elf(data: bytes) -> bool:
    """ptxas exits with 0 after a full disk has cut its output, which ends in its header tables."""
    if len(data) < 64:
        return True
    segments_at, sections_at, segment_size, segments, section_size, sections = struct.unpack_from(
        "<32xQQ6xHHHH", data
    )
    end = max(segments_at + segments * segment_size, sections_at + sections * section_size)
    return bool(len(data) < end)


@functools.cache
def _temporary_folder() -> str:
    folder = tempfile.mkdtemp(prefix="cubind-triton-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


class _KernelFolder:
    """The folder in Triton's cache that holds the files of one key, and of no other.

    Several keys can have one hash of Triton's. The first to find that hash's folder empty claims
    it, so that Triton alone can use the kernel too. The others get folders named after their keys.
    A claim is a record file, which is later filled with the digest of each of the kernel's files.
    """

    def __init__(self, tritons_manager: Any, key: str, name: str) -> None:
        self.manager = tritons_manager
        self.is_tritons_own = False
        self._record = _RECORD_PREFIX + key
        self._name = name
        try:
            self.is_tritons_own = self._claim()
            if not self.is_tritons_own:
                self.manager = sys.modules["triton.runtime.cache"].get_cache_manager(key)
        except OSError:
            self._move_to_temporary_folder()

    @property
    def stem(self) -> str:
        return os.path.join(self.manager.cache_dir, self._name)

    def _claim(self) -> bool:
        folder = self.manager.cache_dir
        if not os.listdir(folder):
            Path(folder, self._record).touch()
        # If two keys have both found the folder empty, the later one sees both records.
        return [name for name in os.listdir(folder) if _is_record(name)] == [self._record]

    def _move_to_temporary_folder(self) -> None:
        self.is_tritons_own = False
        self.manager = copy.copy(self.manager)
        self.manager.cache_dir = os.path.join(_temporary_folder(), self._record)
        os.makedirs(self.manager.cache_dir, exist_ok=True)

    def make_writable(self) -> None:
        """A cache that is baked into a read-only image must not fail a job that it once served."""
        if not os.access(self.manager.cache_dir, os.W_OK):
            self._move_to_temporary_folder()

    def group_of(self, suffixes: list[str]) -> dict[str, str]:
        return {f"{self._name}.{suffix}": f"{self.stem}.{suffix}" for suffix in suffixes}

    def _read(self, suffixes: list[str]) -> dict[str, bytes]:
        return {suffix: Path(f"{self.stem}.{suffix}").read_bytes() for suffix in suffixes}

    def recorded_suffixes(self) -> list[str]:
        """Empty unless each of the kernel's files is as it was recorded."""
        try:
            digests = json.loads(Path(self.manager.cache_dir, self._record).read_bytes())
            files = self._read(list(digests))
        except (FileNotFoundError, PermissionError, ValueError):
            return []
        return list(files) if all(_digest(files[one]) == digests[one] for one in files) else []

    def record(self, suffixes: list[str], triton_hash: str) -> bool:
        """Returns false, and records nothing, unless the files are a whole kernel of that hash."""
        files = self._read(suffixes)
        try:
            metadata = json.loads(files["json"])
            binary = {"cuda": "cubin", "hip": "hsaco"}.get(metadata["target"]["backend"])
            if metadata["hash"] != triton_hash or (binary and _is_cut_elf(files[binary])):
                return False
        except (ValueError, LookupError, TypeError):
            return False
        digests = {suffix: _digest(data) for suffix, data in files.items()}
        self.manager.put(json.dumps(digests), self._record, binary=False)
        return True


def _is_record(filename: str) -> bool:
    return filename.startswith(_RECORD_PREFIX)


class _Compile:
    """One call of `triton.compile`, and the cache manager that the call sees."""

    def __init__(self, options: Any) -> None:
        self._options = options
        self._triton_hash = ""
        self._tritons_manager: Any = None
        self._name = ""
        self._key = ""
        self._folder: _KernelFolder | None = None
        self._found: dict[str, str] | None = None
        self._is_kept = True
        self._call: client.ArtifactCall | None = None
        self._has_turn = False
        self._event: dict[str, Any] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._folder.manager if self._folder else self._tritons_manager, name)

    def manager_for(self, triton_hash: str, tritons_manager: Any) -> Any:
        if self._triton_hash:  # The compile has been started again.
            if self._found and triton_hash == self._triton_hash:
                return self
            self._folder = None
            return tritons_manager
        if _knob("cache.manager_class"):
            client.tally_skipped(_ENGINE, "the program has a cache manager of its own")
            return tritons_manager
        self._triton_hash, self._tritons_manager = triton_hash, tritons_manager
        return self

    def get_group(self, filename: str) -> dict[str, str] | None:
        self._name = filename.removesuffix(".json")
        return self._found

    def put(self, data: Any, *args: Any, **kwargs: Any) -> Any:
        with self._as_without_cubind_on_failure():
            if self._folder is None:
                module, data = data, str(data)
                self._folder = self._look_up(data)
                if self._found:
                    _stop_threads_of(module)
                    raise _StartAgain
            return self._folder.manager.put(data, *args, **kwargs)

    def put_group(self, filename: str, group: dict[str, str]) -> Any:
        with self._as_without_cubind_on_failure():
            assert self._folder is not None
            result = self._folder.manager.put_group(filename, group)
            self._event["outcome"] = "local"
            suffixes = [name.removeprefix(f"{self._name}.") for name in group]
            if self._is_kept and self._folder.record(suffixes, self._triton_hash):
                with self._without_daemon_on_failure():
                    self._upload(suffixes)
            self._end_call()
            return result

    def name_folder_in(self, kernel: Any) -> None:
        """Inductor finds a kernel's cubin again from the kernel's `hash`."""
        if self._folder and not self._folder.is_tritons_own:
            with self._without_daemon_on_failure():
                kernel.hash = self._key

    def close(self) -> None:
        self._end_call()
        if self._event:
            client.tally(_ENGINE, **self._event)

    def _look_up(self, ir: str) -> _KernelFolder:
        options = dict(self._options or {})
        self._key = _key_of(self._triton_hash, ir, options)
        reason = next(_reasons_for_a_real_compile(options), None)
        if reason:
            # What it makes must not replace the files of the ordinary kernel.
            self._key, self._is_kept = _digest(f"{self._key} {reason}".encode()), False
        folder = _KernelFolder(self._tritons_manager, self._key, self._name)
        if suffixes := folder.recorded_suffixes():
            self._found = folder.group_of(suffixes)
            return folder
        folder.make_writable()
        self._event = {"name": self._name, "outcome": "failed", "reason": reason or ""}
        self._event["start_micros"] = client.now_micros()
        if self._is_kept:
            with self._without_daemon_on_failure():
                self._fetch(folder)
        return folder

    def _fetch(self, folder: _KernelFolder) -> None:
        self._call = client.ArtifactCall(_ENGINE, self._key, folder.stem)
        answer = self._call.read()
        if answer["outcome"] == "turn":
            self._has_turn = True
        elif answer["outcome"] == "absent":
            raise client.ArtifactError(answer["reason"])
        elif not folder.record(answer["suffixes"], self._triton_hash):
            raise client.ArtifactError(f"the stored {self._name} lacks its metadata or its binary")
        else:
            # A group holds absolute paths, so each machine writes its own.
            group = folder.group_of(answer["suffixes"])
            folder.manager.put_group(f"{self._name}.json", group)
            self._event.update(outcome="hit", compile_micros=answer["compile_micros"])
            self._found = group

    def _upload(self, suffixes: list[str]) -> None:
        if self._call and self._has_turn and {"cubin", "hsaco"}.intersection(suffixes):
            self._call.upload(suffixes)
            self._event["outcome"] = "compiled"

    def _end_call(self) -> None:
        call, self._call = self._call, None
        if call:
            call.close()

    def _report(self, error: Exception) -> None:
        cause = client.cause_of(error)
        self._end_call()
        if self._event:
            self._event["reason"] = cause
        else:
            client.tally_skipped(_ENGINE, cause)
        client.warn_once(_ENGINE, f"keeping a Triton kernel in Triton's own folder only: {cause}")

    @contextlib.contextmanager
    def _without_daemon_on_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._report(error)

    @contextlib.contextmanager
    def _as_without_cubind_on_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._report(error)
            self._found = None
            if self._event:
                self._event["outcome"] = "local"
            raise _StartAgain from None


def _stop_threads_of(module: Any) -> None:
    """Triton 3.4 does this after a compile, since a fork would hang on the context's threads."""
    context = getattr(module, "context", None)
    if hasattr(context, "disable_multithreading"):
        module.context.disable_multithreading()


def _key_by_the_ptxas_in_use(nvidia: Any) -> None:
    """Triton's key has the version of the first ptxas that a process used, even after a switch.

    PyTorch does switch, to its own newer ptxas. Under that key, a kernel would be served to
    programs that use the older one, whose driver may not load it, and would miss in Inductor's
    worker processes.
    """
    first_version = nvidia.get_ptxas_version

    @functools.cache
    def version_at(_path: str, *arch: int, **more: Any) -> Any:
        return first_version.__wrapped__(*arch, **more)

    def version(*arch: int, **more: Any) -> Any:
        with contextlib.suppress(AttributeError, TypeError):
            if _current_compile.get(None) is not None and not _knob("cache.manager_class"):
                return version_at(nvidia.get_ptxas(*arch, **more).path, *arch, **more)
        return first_version(*arch, **more)

    vars(version)["cache_clear"] = first_version.cache_clear
    nvidia.get_ptxas_version = version


def _note_backend_functions() -> None:
    for backend in sys.modules["triton.backends"].backends.values():
        for owner in (backend.compiler, sys.modules[backend.compiler.__module__]):
            _backend_functions.extend(
                (owner, name, value)
                for name, value in vars(owner).items()
                if callable(value) or isinstance(value, staticmethod)
            )


def install(compiler: Any) -> None:
    """Changes the module triton.compiler.compiler, before any other has imported from it."""
    if "triton.knobs" not in sys.modules:
        client.tally_skipped(_ENGINE, "this Triton is older than 3.4")
        return
    plain_compile: Callable[..., Any] = compiler.compile
    plain_manager: Callable[[str], Any] = compiler.get_cache_manager

    @functools.wraps(plain_compile)
    def compile_through_cubind(*args: Any, **kwargs: Any) -> Any:
        this = _Compile(args[2] if len(args) > 2 else kwargs.get("options"))
        token = _current_compile.set(this)
        try:
            kernel = None
            with contextlib.suppress(_StartAgain):
                kernel = plain_compile(*args, **kwargs)
            if kernel is None:
                kernel = plain_compile(*args, **kwargs)
            this.name_folder_in(kernel)
            return kernel
        finally:
            _current_compile.reset(token)
            this.close()

    def get_cache_manager(key: str) -> Any:
        manager = plain_manager(key)
        this = _current_compile.get(None)
        return manager if this is None else this.manager_for(key, manager)

    # There is nothing to correct without NVIDIA's backend, or if it does not remember the version.
    with contextlib.suppress(KeyError, AttributeError):
        _key_by_the_ptxas_in_use(sys.modules["triton.backends.nvidia.compiler"])
    _backend_functions.clear()
    _note_backend_functions()
    compiler.compile = compile_through_cubind
    compiler.get_cache_manager = get_cache_manager
