"""Times the refusal of input past each default limit, by a daemon that is capped at 1 GiB."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from bench.report import duration, markdown, mebibytes
from support import oversized
from support.callers import refusal_of
from support.daemon import Daemon
from support.processes import memory_bytes

RUNS = 3


def _message_refusal(message: bytes, daemon: Daemon) -> str:
    return str(refusal_of(lambda: oversized.send(daemon, message)).details())


def _command_refusal(folder: Path, arguments: list[str], daemon: Daemon) -> str:
    return oversized.run_cubin(daemon, folder, arguments)[1]


def _measure(case: str, flag: str, refusal: Callable[[Daemon], str]) -> list[str]:
    times = []
    with Daemon("--workers", 1) as daemon:
        oversized.cap_memory(daemon)
        for _ in range(RUNS):
            began = time.perf_counter()
            text = refusal(daemon)
            times.append(time.perf_counter() - began)
            if flag not in text:
                raise SystemExit(f"{case}: the refusal does not name {flag}: {text}")
        peak = memory_bytes(daemon.pid, "VmHWM")
    return [case, duration(median(times)), duration(max(times)), mebibytes(peak)]


def main() -> None:
    rows = []
    for case, (flag, make) in oversized.MESSAGES.items():
        rows.append(_measure(f"gRPC: {case}", flag, partial(_message_refusal, make())))
    with tempfile.TemporaryDirectory() as folder:
        oversized.write_inputs(Path(folder))
        for case, (flag, arguments) in oversized.COMMANDS.items():
            refusal = partial(_command_refusal, Path(folder), arguments)
            rows.append(_measure(f"cubin: {case}", flag, refusal))
    print(markdown(["input", f"median of {RUNS}", "slowest", "the daemon's peak memory"], rows))


if __name__ == "__main__":
    main()
