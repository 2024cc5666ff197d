"""A real daemon with a socket and a cache of its own."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from support import rpc
from support.build import private_environment, program
from support.cli import Cubin
from support.processes import descendants, wait_until
from support.toolkits import Toolkit, default_toolkit


class Daemon:
    """Starts at once, and is a context manager.

    `toolkits=[]` leaves the daemon to discover them. `env` is for the daemon alone, and None
    removes a variable. `prefix` is a command that ends by executing its arguments.
    """

    def __init__(
        self,
        *flags: object,
        toolkits: Sequence[Toolkit | Path | str] | None = None,
        cache_dir: Path | None = None,
        env: Mapping[str, str | None] | None = None,
        prefix: Sequence[str] = (),
    ) -> None:
        # Not under pytest's folder, whose paths can be too long for a socket.
        self.folder = Path(tempfile.mkdtemp(prefix="cubind-"))
        self.socket = self.folder / "socket"
        self.address = f"unix:{self.socket}"
        self.cache_dir = cache_dir or self.folder / "cache"
        private = private_environment(self.folder) | {"CUBIND_CACHE_DIR": str(self.cache_dir)}
        self.env = private | {"CUBIND_ADDRESS": self.address}  # For clients.
        self.cubin = Cubin(self.env, self.folder)
        self._own_env = {k: v for k, v in {**private, **(env or {})}.items() if v is not None}
        self._command = [*prefix, str(program("cubind")), "--listen", self.address]
        self._command += ["--cache-dir", str(self.cache_dir), *map(str, flags)]
        for toolkit in [default_toolkit()] if toolkits is None else toolkits:
            root = toolkit.root if isinstance(toolkit, Toolkit) else toolkit
            self._command += ["--toolkit", str(root)]
        self._channel: Any = None
        self.start()

    def start(self) -> None:
        began = time.perf_counter()
        with open(self.folder / "log", "ab") as log:
            self._log_start = log.tell()
            self.process = subprocess.Popen(
                self._command,
                env=self._own_env,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            wait_until(self._answers, "the daemon's socket")
        except BaseException:
            self.close()
            raise
        self.startup_seconds = time.perf_counter() - began

    def _answers(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"cubind exited with {self.process.returncode}:\n{self.log}")
        with socket.socket(socket.AF_UNIX) as client, contextlib.suppress(OSError):
            client.settimeout(30)
            client.connect(str(self.socket))
            # HTTP/2's preface and an empty SETTINGS frame, which a server answers with its own.
            client.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0")
            return bool(client.recv(1))
        return False

    @property
    def pid(self) -> int:
        return self.process.pid

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    @property
    def log_since_start(self) -> str:
        return (self.folder / "log").read_bytes()[self._log_start :].decode(errors="replace")

    def worker_pids(self) -> list[int]:
        return descendants(self.pid)

    def stats(self) -> Any:
        """What `cubin stats --json` prints."""
        return self.cubin.json("stats")

    @property
    def channel(self) -> Any:
        """A grpc.Channel. This and the next two need grpcio-tools."""
        self._channel = self._channel or rpc.open_channel(self.address)
        return self._channel

    @property
    def stub(self) -> Any:
        return rpc.messages().CompilerStub(self.channel)

    def compile(self, source: str | bytes, arch: str | None = "sm_90", **fields: Any) -> Any:
        """The unary call, with the fields of a Request. Returns the Reply."""
        return self.stub.Compile(rpc.request(source, arch, **fields), timeout=120)

    def _disconnect(self) -> None:
        if self._channel:
            self._channel.close()
        self._channel = None

    def stop(self) -> int:
        """Sends SIGTERM, and returns the exit code."""
        self._disconnect()
        self.process.terminate()
        return self.process.wait(60)

    def kill(self) -> None:
        """Sends SIGKILL to the daemon alone."""
        self._disconnect()
        self.process.kill()
        self.process.wait()

    def restart(self) -> None:
        """With the same address and cache folder."""
        self.stop()
        self.start()

    def close(self) -> None:
        workers = self.worker_pids() if self.process.poll() is None else []
        self.kill()
        for pid in workers:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self) -> "Daemon":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
