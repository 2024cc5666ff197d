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
import json
import os
import shutil
import struct
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from . import client
from .triton_key import (
    digest,
    file_digest,
    key_of,
    knob,
    note_backends,
    reasons_for_a_real_compile,
    settings_of,
)

_ENGINE = "triton"

# The file that says which key a kernel's folder belongs to. Triton reserves this name and does not
# use it. PyTorch refuses to export a cache in which a kernel's folder has any other extra file.
_RECORD = "lock"

_current_compile: ContextVar[_Compile] = ContextVar("cubind_triton_compile")


class _StartAgain(BaseException):
    """Ends `triton.compile`, so that it can be called anew."""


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
    A claim is a record file with the key, which later gains the digest of each kernel file.
    """

    def __init__(self, tritons_manager: Any, key: str, name: str) -> None:
        self.manager = tritons_manager
        self.is_tritons_own = False
        self._key = key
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
        if not os.listdir(self.manager.cache_dir):
            record = Path(self.manager.cache_dir, _RECORD)
            with contextlib.suppress(FileExistsError), record.open("x") as file:
                json.dump({self._key: {}}, file)
        return self._key in self._read_record()

    def _read_record(self) -> Any:
        try:
            return json.loads(Path(self.manager.cache_dir, _RECORD).read_bytes())
        except (FileNotFoundError, PermissionError, ValueError):
            return {}

    def _move_to_temporary_folder(self) -> None:
        self.is_tritons_own = False
        self.manager = copy.copy(self.manager)
        self.manager.cache_dir = os.path.join(_temporary_folder(), self._key)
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
        digests = self._read_record().get(self._key, {})
        try:
            files = self._read(list(digests))
        except (FileNotFoundError, PermissionError):
            return []
        return list(files) if all(digest(files[one]) == digests[one] for one in files) else []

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
        digests = {suffix: digest(data) for suffix, data in files.items()}
        self.manager.put(json.dumps({self._key: digests}), _RECORD, binary=False)
        return True


class _Compile:
    """One call of `triton.compile`, and the cache manager that the call sees."""

    def __init__(self, options: Any) -> None:
        self.find_ptxas: Callable[[], str | None] = lambda: None
        self._options = options
        self._settings: list[Any] = []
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
        if knob("cache.manager_class"):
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
            if self._is_kept:
                self._check_settings_unchanged()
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

    def _current_settings(self) -> list[Any]:
        return settings_of(dict(self._options or {}), self.find_ptxas())

    def _reason_for_a_real_compile(self) -> str | None:
        return next(reasons_for_a_real_compile(dict(self._options or {})), None)

    def _check_settings_unchanged(self) -> None:
        """Another thread may have changed what a stage read, after the key was made."""
        if self._current_settings() != self._settings or self._reason_for_a_real_compile():
            self._is_kept = False
            self._event["reason"] = "the program changed Triton's settings during the compile"

    def _look_up(self, ir: str) -> _KernelFolder:
        self._settings = self._current_settings()
        self._key = key_of(self._triton_hash, ir, self._settings)
        if reason := self._reason_for_a_real_compile():
            # What it makes must not replace the files of the ordinary kernel.
            self._key, self._is_kept = digest(f"{self._key} {reason}".encode()), False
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
            this = _current_compile.get(None)
            if this is not None and not knob("cache.manager_class"):
                path = nvidia.get_ptxas(*arch, **more).path
                this.find_ptxas = lambda: nvidia.get_ptxas(*arch, **more).path
                return version_at(path, *arch, **more)
        return first_version(*arch, **more)

    vars(version)["cache_clear"] = first_version.cache_clear
    nvidia.get_ptxas_version = version


def _key_by_the_libraries_content(nvidia: Any) -> None:
    """Triton's key has the first digest that a process took of a library, even after a rebuild."""
    first_digest = nvidia.file_hash

    def file_hash(path: str) -> Any:
        return first_digest(path) if _current_compile.get(None) is None else file_digest(path)

    vars(file_hash)["cache_clear"] = first_digest.cache_clear
    nvidia.file_hash = file_hash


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

    # There is nothing to correct without NVIDIA's backend, or if it does not remember these.
    for correct in (_key_by_the_ptxas_in_use, _key_by_the_libraries_content):
        with contextlib.suppress(KeyError, AttributeError):
            correct(sys.modules["triton.backends.nvidia.compiler"])
    note_backends(compiler)
    compiler.compile = compile_through_cubind
    compiler.get_cache_manager = get_cache_manager
