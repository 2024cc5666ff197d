"""A cache manager that keeps Triton's kernels in cubind, behind Triton's own folder.

Triton calls `get_group` before it compiles a kernel, and `put_group` afterwards. Between the two,
this process has the daemon's turn for that kernel, and other processes wait. Triton reports no
failure to a manager, so `triton.compile` is wrapped to give the turn up however it ends.

Only the compiler's module is given this manager. Host libraries and autotuning results go to
Triton's folder alone. After any failure here, Triton compiles as it would without cubind.
"""

from __future__ import annotations

import contextlib
import functools
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

_CUBIN = Path(__file__).resolve().parents[3] / "bin" / "cubin"
_FIRST_PAUSE_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 64

# What must be closed when this thread's `triton.compile` ends.
_current_compile: ContextVar[contextlib.ExitStack] = ContextVar("cubind_triton_compile")


class _ArtifactError(Exception):
    pass


@contextlib.contextmanager
def _harmless_writes() -> Iterator[None]:
    """Ignores a failed write, even if the program lets SIGPIPE or SIGXFSZ end it."""
    numbers = {signal.SIGPIPE, signal.SIGXFSZ}
    blocked = numbers - set(signal.pthread_sigmask(signal.SIG_BLOCK, numbers))
    try:
        yield
    except OSError:
        signal.sigtimedwait(blocked, 0)
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, blocked)


class _ArtifactCommand:
    """One run of `cubin artifact`, which docs/cli.md describes."""

    def __init__(self, key: str, stem: str) -> None:
        # Unlike a pipe, a socket can be written with no risk of SIGPIPE.
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._socket.setblocking(True)
            theirs.setblocking(True)
            self._process = subprocess.Popen(
                [_CUBIN, "artifact", "triton", key, os.path.abspath(stem)],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=subprocess.DEVNULL,
            )
        self._lines = self._socket.makefile("rb")
        self._identity = os.fstat(self._socket.fileno())

    def _owns_socket(self) -> bool:
        """False if the program has closed the descriptor, and may have used its number again."""
        try:
            return os.path.samestat(os.fstat(self._socket.fileno()), self._identity)
        except OSError:
            return False

    def read(self) -> Any:
        line = self._lines.readline()
        if not line:
            raise _ArtifactError(f"{_CUBIN} ended without an answer")
        answer = json.loads(line)
        if "error" in answer:
            raise _ArtifactError(answer["error"]["message"])
        return answer

    def upload(self, suffixes: list[str]) -> None:
        if not self._owns_socket():
            raise _ArtifactError("the program closed cubind's descriptor during the compile")
        self._socket.sendall(" ".join(suffixes).encode() + b"\n", socket.MSG_NOSIGNAL)
        self.read()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        if not self._owns_socket():
            self._socket.detach()
        self._lines.close()
        self._socket.close()


class _Failures:
    """Warns once, and stops asking for a while, since each try of a frozen daemon takes seconds."""

    def __init__(self) -> None:
        self.last_cause = ""
        self._warned = False
        self._pause = _FIRST_PAUSE_SECONDS
        self._retry_at = 0.0

    def should_ask(self) -> bool:
        return time.monotonic() >= self._retry_at

    def daemon_answered(self) -> None:
        self._pause = _FIRST_PAUSE_SECONDS

    def fetch_failed(self, cause: str) -> None:
        self.last_cause = cause
        self._retry_at = time.monotonic() + self._pause
        self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
        self.warn(cause)

    def warn(self, cause: str) -> None:
        if not self._warned:
            self._warned = True
            line = f"cubind: keeping a Triton kernel in Triton's own folder only: {cause}\n"
            with _harmless_writes():
                os.write(2, line.encode(errors="replace"))


_failures = _Failures()


class _KernelManager:
    """Triton's own manager for one kernel's folder, with the daemon behind its groups."""

    def __init__(self, folder: Any, key: str, binary_only: bool) -> None:
        self._folder = folder
        self._key = key
        # That setting changes which files a kernel has, but is not in Triton's key.
        self._artifact_hash = f"{key}-binary-only" if binary_only else key
        self._turn: _ArtifactCommand | None = None
        self._event: dict[str, Any] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._folder, name)

    def get_group(self, filename: str) -> Any:
        group = self._folder.get_group(filename)
        if group and filename in group:
            return group
        name = filename.removesuffix(".json")
        self._event = {"name": name, "outcome": "failed", "start_micros": time.time_ns() // 1000}
        _current_compile.get().callback(self._tally)
        if _failures.should_ask():
            try:
                return self._fetch(name) or group
            except (_ArtifactError, OSError, ValueError) as error:
                _failures.fetch_failed(str(error))
        self._event["reason"] = _failures.last_cause
        return group

    def put_group(self, filename: str, group: dict[str, str]) -> Any:
        result = self._folder.put_group(filename, group)
        self._event["outcome"] = "local"
        if self._turn is not None:
            try:
                self._upload(self._turn, filename, group)
            except (_ArtifactError, OSError, ValueError) as error:
                self._not_stored(str(error))
            self._turn.close()
        return result

    def _fetch(self, name: str) -> dict[str, str] | None:
        stem = os.path.join(self._folder.cache_dir, name)
        command = _ArtifactCommand(self._artifact_hash, stem)
        _current_compile.get().callback(command.close)
        answer = command.read()
        _failures.daemon_answered()
        if answer["outcome"] == "turn":
            self._turn = command
        elif answer["outcome"] == "absent":
            self._not_stored(answer["reason"])
        elif not self._is_whole(stem, answer["suffixes"]):
            self._not_stored(f"the stored {name} lacks its metadata or its binary")
        else:
            # A group holds absolute paths, so each machine writes its own.
            group = {f"{name}.{suffix}": f"{stem}.{suffix}" for suffix in answer["suffixes"]}
            self._folder.put_group(f"{name}.json", group)
            self._event.update(outcome="hit", compile_micros=answer["compile_micros"])
            return group
        return None

    def _not_stored(self, reason: str) -> None:
        self._event["reason"] = reason
        _failures.warn(reason)

    def _is_whole(self, stem: str, suffixes: list[str]) -> bool:
        if "json" not in suffixes or not {"cubin", "hsaco"}.intersection(suffixes):
            return False
        try:
            return bool(json.loads(Path(f"{stem}.json").read_bytes())["hash"] == self._key)
        except (ValueError, LookupError, TypeError):
            return False

    def _upload(self, turn: _ArtifactCommand, filename: str, group: dict[str, str]) -> None:
        prefix = filename.removesuffix("json")
        suffixes = [name.removeprefix(prefix) for name in group]
        # The key has the path of an `ir_override` file, but not its content.
        overridden = json.loads(Path(group[filename]).read_bytes()).get("ir_override")
        if not overridden and self._is_whole(group[filename].removesuffix(".json"), suffixes):
            turn.upload(suffixes)
            self._event["outcome"] = "compiled"

    def _tally(self) -> None:
        """Appends the event of client/shim/tally.h, for the closing line of `cubin run`."""
        spent = time.time_ns() // 1000 - self._event["start_micros"]
        event = {"engine": "triton", "spent_micros": spent, "compile_micros": 0, "pid": os.getpid()}
        event["program"] = os.path.basename(sys.executable)
        with contextlib.suppress(KeyError), _harmless_writes():
            tally = os.open(os.environ["CUBIND_TALLY"], os.O_WRONLY | os.O_APPEND)
            with open(tally, "wb", buffering=0) as file:
                file.write(json.dumps(event | self._event).encode() + b"\n")


def _must_leave_alone(knobs: Any) -> bool:
    """Whether the user chose a manager, or a setting that needs or alters a real compile."""
    compilation = knobs.compilation
    return bool(
        knobs.cache.manager_class
        or compilation.always_compile
        or compilation.override
        or compilation.dump_ir
        or compilation.use_ir_loc
        or getattr(knobs.runtime, "add_stages_inspection_hook", None)
    )


def _key_by_the_ptxas_in_use(nvidia: Any, knobs: Any) -> None:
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
            if _current_compile.get(None) is not None and not _must_leave_alone(knobs):
                return version_at(nvidia.get_ptxas(*arch, **more).path, *arch, **more)
        return first_version(*arch, **more)

    vars(version)["cache_clear"] = first_version.cache_clear
    nvidia.get_ptxas_version = version


def install(compiler: Any) -> None:
    """Changes the module triton.compiler.compiler, before any other has imported from it."""
    knobs = sys.modules.get("triton.knobs")  # Triton has had it since 3.4.
    plain_compile = getattr(compiler, "compile", None)
    plain_manager = getattr(compiler, "get_cache_manager", None)
    if not (knobs and plain_compile and plain_manager) or plain_manager.__module__ == __name__:
        return

    @functools.wraps(plain_compile)
    def compile_and_end_turn(*args: Any, **kwargs: Any) -> Any:
        with contextlib.ExitStack() as stack:
            stack.callback(_current_compile.reset, _current_compile.set(stack))
            return plain_compile(*args, **kwargs)

    def get_cache_manager(key: str) -> Any:
        manager = plain_manager(key)
        try:
            if _current_compile.get(None) is None or _must_leave_alone(knobs):
                return manager
            return _KernelManager(manager, key, knobs.compilation.store_binary_only)
        except AttributeError as error:
            _failures.warn(f"this version of Triton is not supported: {error}")
            return manager

    compiler.compile = compile_and_end_turn
    compiler.get_cache_manager = get_cache_manager
    # There is nothing to correct without NVIDIA's backend, or if it does not remember the version.
    with contextlib.suppress(KeyError, AttributeError):
        _key_by_the_ptxas_in_use(sys.modules["triton.backends.nvidia.compiler"], knobs)
