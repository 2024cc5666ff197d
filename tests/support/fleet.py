"""Several daemons, and what they share."""

import contextlib
import json
import os
import re
import signal
import time
import urllib.error
import urllib.request
import uuid
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from support import rpc
from support.cli import finish
from support.daemon import Daemon
from support.processes import wait_until
from support.servers import free_port

# For a daemon's `env`: it must meet none of the developer's own credentials or proxies.
NO_CREDENTIALS: dict[str, str | None] = {
    name: None
    for name in os.environ
    if name.startswith(("AWS_", "REDISCLI_")) or name.lower().endswith("_proxy")
}


def write_recording(path: Path, count: int) -> list[dict[str, Any]]:
    """Small kernels that no cache has seen, each with a route of its own."""
    salt = uuid.uuid4().hex
    lines = [
        {
            "source": f'extern "C" __global__ void go(int* out) {{ *out = {number}; }}  // {salt}',
            "options": ["-arch=sm_90", f"-DFAMILY={number}"],
        }
        for number in range(count)
    ]
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return lines


def warm_at_once(daemons: Sequence[Daemon], recording: Path, *flags: object) -> list[Any]:
    """What `cubin warm --json` printed for each."""
    runs = [daemon.cubin.start("warm", "--json", recording, *flags) for daemon in daemons]
    return [finish(run, timeout=3600).json for run in runs]


def shared_stats(daemon: Daemon, index: int = 0) -> Any:
    return daemon.stub.Stats(rpc.messages().StatsRequest(), timeout=60).shared_caches[index]


def flush(daemon: Daemon) -> Any:
    return daemon.stub.Flush(rpc.messages().FlushRequest(), timeout=60)


@contextlib.contextmanager
def dying_in_mid_compile(daemon: Daemon) -> Iterator[None]:
    """No compile of a daemon with one worker ends within the block. Then it is killed."""
    daemon.compile(f"__global__ void k{uuid.uuid4().hex}() {{}}")
    workers = daemon.worker_pids()
    for pid in workers:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        daemon.kill()
        for pid in workers:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def status_page(daemon: Daemon, path: str) -> tuple[int, str]:
    """The status and body of a page of --metrics."""
    base = re.findall(r"metrics at (http://[^/]+)", daemon.log)[-1]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(base + path, timeout=30) as page:
            return page.status, page.read().decode()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read().decode()


class Pool(contextlib.ExitStack):
    """Daemons on loopback ports that they keep across restarts."""

    def __init__(self, count: int, *flags: object) -> None:
        super().__init__()
        self.ports = [(free_port(), free_port()) for _ in range(count)]
        self.address = ",".join(f"127.0.0.1:{port}" for port, _ in self.ports)
        with contextlib.ExitStack() as started:
            self.daemons = [
                started.enter_context(
                    Daemon("--listen", f"127.0.0.1:{port}", "--metrics", f"127.0.0.1:{web}", *flags)
                )
                for port, web in self.ports
            ]
            self.push(started.pop_all())

    def requests(self) -> list[int]:
        return [daemon.stats()["requests"] for daemon in self.daemons]

    def restart_in_turn(self) -> None:
        """Needs a steady flow of requests: each daemon must serve one before the next goes."""
        for daemon in self.daemons:
            if (code := daemon.stop()) != 0:
                raise RuntimeError(f"cubind exited with {code}:\n{daemon.log}")
            daemon.start()
            wait_until(partial(_has_served, daemon), "the restarted daemon to get a request")


def _has_served(daemon: Daemon) -> bool:
    time.sleep(0.05)
    return bool(daemon.stats()["requests"])
