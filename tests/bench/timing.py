"""Wall time and CPU time."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from support.processes import descendants, stat_fields

K = TypeVar("K")
T = TypeVar("T")

CORES = len(os.sched_getaffinity(0))


class BenchError(Exception):
    """A measurement that went wrong, and so has no figure."""


class Skipped(Exception):
    """A peer that cannot run here. The message says why."""


@dataclass(frozen=True)
class Timing:
    wall: float
    cpu: float


def median(timings: Sequence[Timing]) -> Timing:
    return Timing(
        statistics.median(t.wall for t in timings), statistics.median(t.cpu for t in timings)
    )


def tree_cpu(pid: int) -> float:
    """CPU seconds of a process and of all below it, living or reaped."""
    ticks = sum(int(f) for p in (pid, *descendants(pid)) for f in stat_fields(p)[11:15])
    return ticks / os.sysconf("SC_CLK_TCK")


def run_timed(command: Sequence[object], env: Mapping[str, str]) -> tuple[Timing, int, str]:
    """Also returns the exit code, and stdout and stderr together."""
    began = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)), env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        output = process.stdout.read() if process.stdout else b""
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    timing = Timing(time.perf_counter() - began, usage.ru_utime + usage.ru_stime)
    return timing, process.returncode, output.decode(errors="replace")


def alternate(
    jobs: Mapping[K, Callable[[], T]], runs: int, side_by_side: int = 1
) -> dict[K, list[T]]:
    """Runs each job in turn, `runs` times over, so that a change in the machine hits all alike."""
    with ThreadPoolExecutor(side_by_side) as pool:
        started = [(key, pool.submit(job)) for _ in range(runs) for key, job in jobs.items()]
        try:
            return {key: [run.result() for k, run in started if k == key] for key in jobs}
        finally:
            pool.shutdown(cancel_futures=True)
