"""Reading /proc."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import pytest

T = TypeVar("T")


def wait_until(condition: Callable[[], T], what: str, timeout: float = 60) -> T:
    """Returns the first true value of `condition`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.005)
    return value


def read_proc(pid: int | str, name: str) -> str:
    """Empty if the process has gone."""
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except OSError:
        return ""


def stat_fields(pid: int | str) -> list[str]:
    """From the third field of proc_pid_stat(5), the state, onwards."""
    return read_proc(pid, "stat").rpartition(")")[2].split()


def is_alive(pid: int) -> bool:
    return stat_fields(pid)[:1] not in ([], ["Z"])


def all_pids() -> list[int]:
    return [int(entry.name) for entry in Path("/proc").glob("[0-9]*")]


def descendants(pid: int) -> list[int]:
    children: dict[int, list[int]] = {}
    for other in all_pids():
        if (fields := stat_fields(other)) and fields[0] != "Z":
            children.setdefault(int(fields[1]), []).append(other)
    found = list(children.get(pid, []))
    for child in found:
        found += children.get(child, [])
    return found


def daemons_started_under(runtime_folder: Path | str) -> list[int]:
    """The daemons that clients with this private XDG_RUNTIME_DIR have started."""
    return [
        pid
        for pid in all_pids()
        if read_proc(pid, "comm") == "cubind\n"
        and f"XDG_RUNTIME_DIR={runtime_folder}" in read_proc(pid, "environ").split("\0")
    ]


def memory_bytes(pid: int, field: str = "VmRSS") -> int:
    """A field of /proc/PID/status. 0 if the process has gone."""
    for line in read_proc(pid, "status").splitlines():
        if line.startswith(field + ":"):
            return int(line.split()[1]) * 1024
    return 0


@contextlib.contextmanager
def paused(pids: Sequence[int]) -> Iterator[None]:
    """Holds these processes still, so that a test can act in the middle of their work."""

    def send(number: int) -> None:
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    send(signal.SIGSTOP)
    try:
        yield
    finally:
        send(signal.SIGCONT)


def mounted(command: str) -> list[str]:
    """A prefix that runs `command`, and then a program, in a mount namespace of their own."""
    for flags in ("-m", "-rm"):
        trial = subprocess.run(["unshare", flags, "sh", "-c", command], capture_output=True)
        if trial.returncode == 0:
            return ["unshare", flags, "sh", "-c", command + ' && exec "$@"', "sh"]
    return pytest.skip("needs a mount namespace")


def new_container() -> list[str]:
    """A prefix that runs a program as the first process of new pid and mount namespaces."""
    for user in ([], ["--map-current-user"]):
        prefix = ["unshare", *user, "--pid", "--kill-child", "--mount-proc"]
        if subprocess.run([*prefix, "true"], capture_output=True).returncode == 0:
            return prefix
    return pytest.skip("needs a pid namespace")
