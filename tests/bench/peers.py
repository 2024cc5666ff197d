"""What people use without cubind."""

import contextlib
import json
import os
import queue
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from bench.recording import Line
from bench.timing import BenchError, Skipped, Timing, run_timed
from support import oracle
from support.build import ROOT
from support.processes import memory_bytes
from support.toolkits import default_toolkit


@dataclass(frozen=True)
class PlainRun:
    timing: Timing
    seconds: list[float]  # For each line.
    failures: int
    peak_memory: int  # The most that one process had resident.


def _ask(process: "subprocess.Popen[str]", line: Line | None) -> list[str]:
    assert process.stdin and process.stdout
    if line is not None:
        print(json.dumps(line), file=process.stdin, flush=True)
    if words := process.stdout.readline().split():
        return words
    raise BenchError("plain NVRTC crashed")


def plain(lines: Sequence[Line], processes: int = 1, pch: bool = False) -> PlainRun:
    """Each line goes to the next free process. Starting them and loading NVRTC is not timed."""
    with contextlib.ExitStack() as stack:
        command = [sys.executable, "-m", "bench.plain_process"]
        if pch:
            command += ["-pch", f"--pch-dir={stack.enter_context(tempfile.TemporaryDirectory())}"]
        env = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
        pipe = subprocess.PIPE
        started = [
            stack.enter_context(
                subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=env)
            )
            for _ in range(processes)
        ]
        free: queue.Queue[subprocess.Popen[str]] = queue.Queue()
        for process in started:
            _ask(process, None)
            free.put(process)
        # A daemon that is ready has one worker, which has made one trial compile.
        _ask(started[0], {"source": "__global__ void k() {}", "options": ["-arch=sm_90"]})

        def compile(line: Line) -> list[str]:
            process = free.get()
            try:
                return _ask(process, line)
            finally:
                free.put(process)

        began = time.perf_counter()
        with ThreadPoolExecutor(processes) as pool:
            replies = list(pool.map(compile, lines))
        elapsed = time.perf_counter() - began
        peak_memory = max(memory_bytes(process.pid, "VmHWM") for process in started)
    seconds = [float(reply[0]) for reply in replies]
    return PlainRun(
        Timing(sum(seconds) if processes == 1 else elapsed, sum(float(r[1]) for r in replies)),
        seconds,
        sum(reply[2] != "0" for reply in replies),
        peak_memory,
    )


def nvcc_behind_ccache(line: Line) -> tuple[Timing, Timing]:
    """A miss and then a hit. ccache caches `nvcc -c`, so the host compiler runs too."""
    nvcc = shutil.which("nvcc", path=default_toolkit().root / "bin") or shutil.which("nvcc")
    if not nvcc or not shutil.which("ccache"):
        raise Skipped(f"there is no {'ccache' if nvcc else 'nvcc'} here")
    shared = {"I", "std", "ftz", "arch", "gpu-architecture", "use_fast_math", "fmad"}
    options = [
        word
        for name, _, words in oracle.split_options(line.get("options") or ())
        if name in shared or name.startswith("D")
        for word in words
    ]
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "kernel.cu")
        source.write_text(line["source"])
        # ccache distrusts a file that was written a moment ago.
        env = os.environ | {
            "CCACHE_DIR": folder,
            "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime",
        }
        command = ["ccache", nvcc, *options, "-c", source, "-o", source.with_suffix(".o")]
        miss, code, _ = run_timed(command, env)
        if code != 0:
            raise Skipped("nvcc does not accept these sources, which are written for NVRTC")
        hit = run_timed(command, env)[0]
        if "_cache_hit\t1" not in run_timed(["ccache", "--print-stats"], env)[2]:
            raise Skipped("ccache does not cache these commands")
    return miss, hit


def _median_seconds(call: Callable[[], object], count: int) -> float:
    times = []
    for _ in range(count):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def cuda_core_hit(source: str, count: int) -> float:
    """Seconds for a hit in its file cache, by the faster of its two ways to ask."""
    try:
        from cuda.core import Program, ProgramOptions
        from cuda.core.utils import FileStreamProgramCache, make_program_cache_key
    except ImportError as error:
        raise Skipped(f"cuda.core is missing ({error}); run scripts/setup --bench") from error
    options = ProgramOptions(arch="sm_90")
    with tempfile.TemporaryDirectory() as folder, FileStreamProgramCache(folder) as cache:

        def compile() -> object:
            return Program(source, "c++", options).compile("cubin", cache=cache)

        def look_up() -> object:
            key = make_program_cache_key(
                code=source, code_type="c++", options=options, target_type="cubin"
            )
            return cache[key]

        compile()
        return min(_median_seconds(compile, count), _median_seconds(look_up, count))
