"""The cases in which nothing is compiled."""

import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial

from bench import ours, peers
from bench.compile_cases import Bench
from bench.recording import Line, spread, write_lines
from bench.report import Row, duration, mebibytes
from bench.timing import BenchError, Skipped, alternate
from support.build import ROOT, program
from support.daemon import Daemon
from support.processes import memory_bytes

_MIB = 2**20
_CALLS = 3000


def _saxpy() -> Line:
    source = (ROOT / "kernels/saxpy.cu").read_text()
    return {"name": "saxpy.cu", "source": source, "options": ["-arch=sm_90"]}


def repeated_hits(bench: Bench) -> None:
    """One small kernel without headers, again and again, through the C++ client."""
    line = _saxpy()
    with Daemon() as daemon:
        ours.warm(daemon, [line])
        hit = partial(ours.latency, daemon, "hit", _CALLS, ours.request_file(daemon, line))
        call = partial(ours.latency, daemon, "call", _CALLS)
        jobs: dict[str, Callable[[], list[float]]] = {
            "daemon": partial(hit, client_cache=False),
            "health": partial(call, "/grpc.health.v1.Health/Check"),
            "stats": partial(call, "/cubind.v1.Compiler/Stats"),
            "client": hit,
        }
        try:
            peers.cuda_core_hit(line["source"], 1)
            jobs["cuda.core"] = lambda: [peers.cuda_core_hit(line["source"], _CALLS // 3)]
        except Skipped as reason:
            bench.report.notes.append(f"cuda.core skipped: {reason}.")
        results = alternate(jobs, max(bench.runs, 3))
    took = {who: statistics.median(run[0] for run in runs) for who, runs in results.items()}
    case = "memory hit in the daemon, against an empty gRPC call"
    bench.report.compare(case, took["daemon"], min(took["health"], took["stats"]), 1 / 1.5)
    if "cuda.core" in took:
        case = "repeated hit, against cuda.core's file cache"
        bench.report.compare(case, took["client"], took["cuda.core"], 1)
    bench.report.notes.append(
        f"The empty call is the faster of health Check ({duration(took['health'])}) and Stats "
        f"({duration(took['stats'])}) from gRPC C++, on the same socket. A repeated hit with the "
        f"client's own cache on takes {duration(took['client'])}."
    )


def first_hits(bench: Bench) -> None:
    """A connected client asks for the first time for kernels with headers on disk."""
    recording = bench.named("cupy")[0]
    usable = [
        line
        for line in recording.lines
        if line["source"] and line.get("expect") != "error"
        if not line.get("headers") and not line.get("name_expressions")
    ]
    lines = [usable[i] for i in spread(len(usable), 9)]
    if len(lines) < 2:
        raise Skipped(f"{recording.name} has too few lines without in-memory headers")
    compiles = peers.plain(lines).seconds
    with Daemon() as daemon:
        ours.warm(daemon, lines)
        files = [ours.request_file(daemon, line) for line in lines]
        runs = range(max(bench.runs, 3))
        alone = [[ours.latency(daemon, "first", file)[0] for file in files] for _ in runs]
        in_turn = [ours.latency(daemon, "first", *files) for _ in runs]
    for case, times, skipped in (("no header yet", alone, 0), ("earlier kernels'", in_turn, 1)):
        pairs = list(zip(map(statistics.median, zip(*times)), compiles))[skipped:]
        hit, compile = sorted(pairs, key=lambda pair: pair[1] / pair[0])[(len(pairs) - 1) // 2]
        name = f"{recording.name}: first hit, against compiling it; the client has read {case}"
        bench.report.compare(name, hit, compile, 100)
    bench.report.notes.append(
        f"A first hit is that of the median kernel of {len(lines)}, by ratio."
    )


def daemon_memory(bench: Bench) -> None:
    """The daemon's resident memory over 100,000 hits, after a sample of every recording."""
    line = _saxpy()
    with Daemon() as daemon:
        sample = [r.lines[i] for r in bench.recordings for i in spread(len(r.lines), 2)]
        ours.warm(daemon, [line, *sample])
        sizes = []
        for count in (10_000, 100_000):
            ours.latency(daemon, "hit", count, ours.request_file(daemon, line), client_cache=False)
            stats = daemon.stats()
            sizes.append(memory_bytes(daemon.pid) - stats["memory_cache_bytes"])
    if stats["requests"] < 110_000:
        raise BenchError(f"only {stats['requests']} requests reached the daemon")
    size, growth = sizes[1], sizes[1] - sizes[0]
    bench.report.rows += [
        Row(case, mebibytes(value), "", "", value, f"under {most} MiB", value < most * _MIB)
        for case, value, most in (
            ("daemon memory, workers and cached results aside", size, 100),
            ("its growth over 100,000 hits", growth, 1),
        )
    ]


def _stream(daemon: Daemon, line: Line, count: int) -> tuple[float, int]:
    """Seconds and peak memory for `count` lines that all differ, and all hit."""
    lines = (line | {"name": f"{daemon.folder}/{number}/saxpy.cu"} for number in range(count))
    path = write_lines(daemon.folder / "long.jsonl", lines)
    began, peak = time.perf_counter(), 0
    with subprocess.Popen(
        [program("cubin"), "warm", path],
        env=daemon.env,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as process:
        # What wait4 reports would include the memory of this process, which started it.
        while process.poll() is None:
            peak = max(peak, memory_bytes(process.pid, "VmHWM"))
            time.sleep(0.002)
    if process.returncode != 0:
        raise BenchError(f"cubin warm exited with {process.returncode}")
    return time.perf_counter() - began, peak


def long_recording(bench: Bench) -> None:
    """100,000 lines, larger in all than the memory that the command may use, against 10,000."""
    line = _saxpy()
    line["source"] += "// " + "padding " * 300 + "\n"
    with Daemon() as daemon:
        ours.warm(daemon, [line])
        jobs = {count: partial(_stream, daemon, line, count) for count in (10_000, 100_000)}
        results = alternate(jobs, bench.runs)
    short, long = (statistics.median(run[0] for run in runs) for runs in results.values())
    peak, ratio = max(run[1] for run in results[100_000]), long / short
    bench.report.rows += [
        Row(
            "100,000 lines, against 10,000",
            duration(long),
            duration(short),
            f"{ratio:.1f} times as long",
            ratio,
            "at most 11",
            ratio <= 11,
        ),
        Row(
            "100,000 lines: the command's memory",
            mebibytes(peak),
            "",
            "",
            peak,
            "under 200 MiB",
            peak < 200 * _MIB,
        ),
    ]
