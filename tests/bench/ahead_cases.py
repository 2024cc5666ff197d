"""Compiling ahead, and --quick. Each job runs under `cubin run` and makes one call at a time."""

import contextlib
import json
import os
import re
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from bench.compile_cases import Bench
from bench.recording import Line, Recording, ask_oracle, prepared_again, write_lines
from bench.timing import BenchError, Skipped, alternate
from support.build import program
from support.daemon import Daemon
from support.jobs import Job
from support.machine_code import fingerprint
from support.toolkit_copies import other_nvrtc
from support.toolkits import Toolkit, default_toolkit

AFTER_EDIT = {"cupy": 8, "deepgemm": 10}
AFTER_UPGRADE = {"torch": 2.5}
QUICK = {("torch", "min"): 2.5, ("torch", "mid"): 6}


@dataclass(frozen=True)
class _Run:
    seconds: float  # The sum of the calls' times.
    images: list[bytes]


def _run(
    daemon: Daemon | None,
    lines: Sequence[Line],
    *flags: object,
    toolkit: Toolkit | None = None,
    threads: int = 1,
    prefix: Sequence[str] = (),
) -> _Run:
    """With no daemon, it uses the plain compiler."""
    launcher = [*prefix, program("cubin"), "run", "-q", *flags, "--"] if daemon else []
    # This turns off NVRTC's own cache, as cubind does.
    added = ["--no-cache"] if not daemon and default_toolkit().at_least(12, 9) else []
    calls = [
        prepared_again(line) | {"options": [*line.get("options", ()), *added]} for line in lines
    ]
    with Job(launcher, daemon.env if daemon else os.environ, None, toolkit, threads) as job:
        images = job.finish(calls)
        return _Run(job.seconds, images)


def _check(recording: Recording, run: _Run) -> None:
    if [image or None for image in run.images] != recording.images:
        raise BenchError(f"{recording.name}: an image is not plain NVRTC's")
    recording.images_checked += len(run.images)


def _with_own_headers(lines: list[Line], copy: Path) -> tuple[list[Line], list[Path]]:
    """Copies the include folder that most lines use. Also returns the headers that they include."""
    included: dict[str, list[str]] = defaultdict(list)
    for line in lines:
        text = line.get("source") or "".join(line.get("files", {}).values())
        words = line.get("arguments") or line.get("options") or ()
        for name in re.findall(r'#include\s*[<"]([^>"]+)', text):
            for folder in (word[2:] for word in words if word.startswith("-I")):
                if Path(folder, name).is_file():
                    included[folder].append(name)
    if not included:
        return lines, []
    folder = max(included, key=lambda one: len(included[one]))
    shutil.copytree(folder, copy, copy_function=shutil.copyfile)
    moved = [json.loads(json.dumps(line).replace(f"-I{folder}", f"-I{copy}")) for line in lines]
    return moved, [copy / name for name in set(included[folder])]


def _second_runs(
    bench: Bench, recording: Recording, stack: contextlib.ExitStack
) -> Callable[[], None]:
    """Makes the plain runs and the first run. The function returned makes the timed runs."""
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    lines, headers = _with_own_headers(recording.lines, folder / "include")
    calls_nvcc = "program" in lines[0]
    # Calls of nvcc are separate processes, so their times add up even if they overlap.
    threads = bench.side_by_side if calls_nvcc else 1
    daemon = stack.enter_context(Daemon())
    with ThreadPoolExecutor(min(2, bench.side_by_side)) as pool:
        first = pool.submit(_run, daemon, lines, threads=threads)
        plain = list(pool.map(lambda _: _run(None, lines, threads=threads), range(bench.runs)))
        first.result()
    plain_seconds = median(run.seconds for run in plain)

    def second_run(number: int) -> float:
        for header in headers:
            header.write_bytes(header.read_bytes() + b"\n// An edit.\n")
        toolkit = None
        if not headers:
            toolkit = other_nvrtc(default_toolkit(), folder / f"toolkit{number}", number + 1)
        daemon.restart()
        run = _run(daemon, lines, toolkit=toolkit)
        if not calls_nvcc:
            _check(recording, run)
        elif list(map(fingerprint, run.images)) != list(map(fingerprint, plain[0].images)):
            raise BenchError(f"{recording.name}: the machine code is not plain nvcc's")
        stats = daemon.stats()
        bench.report.notes.append(
            f"{recording.name}: {stats['guesses_used']} of {stats['guesses']} guesses were used, "
            f"and {stats['cache']['miss']} of {stats['requests']} requests missed."
        )
        return run.seconds

    def quick_run(level: str) -> float:
        with Daemon() as new:
            return _run(new, lines, f"--quick={level}").seconds

    def compare(case: str, took: float, target: float | None) -> None:
        bench.report.compare(f"{recording.name}: {case}", took, plain_seconds, target)
        print(bench.report.rows[-1], file=sys.stderr)

    def measure() -> None:
        name = recording.name
        change = "after a header edit" if headers else "with another NVRTC"
        took = median(map(second_run, range(bench.runs)))
        target = (AFTER_EDIT if headers else AFTER_UPGRADE).get(name)
        compare(f"second run {change}", took, target)
        daemon.stop()
        for level in () if headers else ("min", "mid"):
            took = median(quick_run(level) for _ in range(bench.runs))
            target = QUICK.get((name, level))
            compare(f"first run with --quick={level}", took, target)

    return measure


def ahead(bench: Bench) -> None:
    """A second run after a header edit or, with no headers, with another NVRTC; and --quick."""
    ask_oracle(bench.recordings)
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(bench.side_by_side) as pool:
        recordings = [*bench.calls, *bench.recordings]
        prepared = [pool.submit(_second_runs, bench, one, stack) for one in recordings]
        wait(prepared)
        for recording, future in zip(recordings, prepared, strict=True):
            try:
                future.result()()
            except (BenchError, RuntimeError) as error:
                bench.report.failures.append(f"`ahead`, {recording.name}: {error}")


def departure(bench: Bench) -> None:
    """On two cores, a job that leaves its known sequence after two requests, against --no-ahead."""
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        raise Skipped("it needs two cores")
    pin = ["taskset", "-c", ",".join(map(str, cores))]
    known = bench.named("cupy")[0]
    others = [line | {"source": line["source"] + "\n// New."} for line in known.lines[2:22]]
    job = Recording(known.name, known.lines[:2] + others)
    ask_oracle([job])

    def run(ahead: bool) -> float:
        with Daemon("--workers", 2, prefix=pin) as daemon:
            sequence = write_lines(daemon.folder / "known.jsonl", known.lines)
            flags = ["--ahead", sequence] if ahead else ["--no-ahead"]
            result = _run(daemon, job.lines, *flags, prefix=pin)
            if ahead and not daemon.stats()["guesses"]:
                raise BenchError("nothing was guessed")
        _check(job, result)
        return result.seconds

    took = alternate({on: partial(run, on) for on in (True, False)}, max(3, bench.runs))
    case = f"{known.name}: a job that departs from its sequence, against --no-ahead"
    bench.report.compare(case, median(took[True]), median(took[False]), 1 / 1.05)
