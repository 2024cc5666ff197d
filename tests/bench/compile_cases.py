"""The cases that replay whole recordings. Targets go by a recording's file name."""

import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from bench import ours, peers
from bench.recording import Recording, ask_oracle, retargeted, spread
from bench.report import Report, Row, duration, markdown, mebibytes, with_cpu
from bench.timing import CORES, BenchError, Skipped, Timing, alternate, median
from support.daemon import Daemon
from support.processes import memory_bytes

FIRST_RUN = {"cupy": 2, "cub": 4, "fp16": 1.6, "tiny": 1, "torch": 1.05}
FIRST_RUN_AGAINST_PCH = {"cupy": 1, "cub": 1}
SECOND_RUN = {"cupy": 100, "torch": 500}
PLAIN_PATH = {"cupy": 1 / 1.03, "torch": 1 / 1.03}
ALL_CORES = {"cupy": 1.5}


@dataclass
class Bench:
    recordings: list[Recording]
    runs: int
    side_by_side: int
    cases: list[str]
    report: Report
    # Recorded calls of nvcc.
    calls: list[Recording]
    most_lines: int | None = None

    def named(self, *names: str) -> list[Recording]:
        """Those of the recordings that have these names, or else the first."""
        return [r for r in self.recordings if r.name in names] or self.recordings[:1]


def _plain(recording: Recording, processes: int = 1, pch: bool = False) -> Timing:
    run = peers.plain(recording.lines, processes, pch)
    if run.failures != recording.images.count(None):
        raise BenchError(f"{recording.name}: {run.failures} lines failed in the peer")
    return run.timing


def _first_and_second_run(recording: Recording) -> dict[str, Timing]:
    with Daemon() as daemon:
        first = ours.replay(daemon, recording, jobs=1)
        daemon.restart()
        second = ours.replay(daemon, recording, jobs=1)
        return {"cubind": first, "second": second, "start": Timing(daemon.startup_seconds, 0)}


def _new_daemon_run(recording: Recording, jobs: int, *flags: object) -> Timing:
    with Daemon(*flags) as daemon:
        return ours.replay(daemon, recording, jobs)


def _serial_run(who: str, recording: Recording) -> dict[str, Timing]:
    if who == "cubind":
        return _first_and_second_run(recording)
    if who == "cubind --no-prefix-reuse":
        return {who: _new_daemon_run(recording, 1, "--no-prefix-reuse")}
    return {who: _plain(recording, pch=who == "NVRTC -pch")}


def first_runs(bench: Bench) -> None:
    """One request at a time, from an empty cache; then again, after a restart."""
    ask_oracle(bench.recordings)
    optional = {"pch": "NVRTC -pch", "plain-path": "cubind --no-prefix-reuse"}
    systems = ["plain NVRTC", "cubind", *(who for c, who in optional.items() if c in bench.cases)]
    jobs = {(r, who): partial(_serial_run, who, r) for r in bench.recordings for who in systems}
    results = alternate(jobs, bench.runs, bench.side_by_side)
    report, table, starts = bench.report, [], []
    for recording in bench.recordings:
        name = recording.name
        runs = {
            part: [result[part] for result in results[recording, who]]
            for who in systems
            for part in results[recording, who][0]
        }
        starts += runs.pop("start")
        report.first_runs[name] = runs
        took = {who: median(timings) for who, timings in runs.items()}
        table.append([name, str(len(recording.lines)), *(with_cpu(took[who]) for who in systems)])
        for case, mine, theirs, targets in (
            ("first run, against plain NVRTC", "cubind", "plain NVRTC", FIRST_RUN),
            ("first run, against `-pch`", "cubind", optional["pch"], FIRST_RUN_AGAINST_PCH),
            ("first run without prefix reuse", optional["plain-path"], "plain NVRTC", PLAIN_PATH),
            ("second run, against plain NVRTC", "second", "plain NVRTC", SECOND_RUN),
        ):
            if mine in took and theirs in took:
                report.compare(f"{name}: {case}", took[mine], took[theirs], targets.get(name))
    report.tables.append(markdown(["first run", "requests", *systems], table))
    report.notes.append(f"The daemon's start, not counted above: {duration(median(starts).wall)}.")


def all_cores(bench: Bench) -> None:
    """A worker on every core, against as many plain processes."""
    ask_oracle(bench.recordings)
    for recording in bench.recordings:
        jobs: dict[str, Callable[[], Timing]] = {
            "plain": partial(_plain, recording, CORES),
            "cubind": partial(_new_daemon_run, recording, CORES, "--workers", CORES),
        }
        took = {who: median(runs) for who, runs in alternate(jobs, bench.runs).items()}
        case = f"{recording.name}: {CORES} workers, against {CORES} plain processes"
        bench.report.compare(case, took["cubind"], took["plain"], ALL_CORES.get(recording.name, 1))


def eight_clients(bench: Bench) -> None:
    """Eight clients replay one recording at once."""
    recording = bench.named("cupy")[0]
    ask_oracle([recording])
    with Daemon() as daemon, ThreadPoolExecutor(8) as pool:
        timings = list(pool.map(lambda _: ours.replay(daemon, recording, CORES), range(8)))
        compiles, distinct = daemon.stats()["compiles"], recording.distinct_requests()
    bench.report.rows.append(
        Row(
            f"{recording.name}: eight clients at once",
            f"{compiles} compiles in {duration(max(t.wall for t in timings))}",
            f"{distinct} distinct of {8 * len(recording.lines)} requests",
            f"{compiles / distinct:.2f} each",
            compiles / distinct,
            "once each",
            compiles == distinct,
        )
    )


def _peak_of_a_worker(recording: Recording) -> int:
    peak = 0
    with Daemon("--workers", 1) as daemon, ThreadPoolExecutor(1) as pool:
        replay = pool.submit(ours.replay, daemon, recording, 1)
        # A worker may be replaced during the replay, and its peak goes with it.
        while True:
            done = replay.done()
            peak = max([peak, *(memory_bytes(pid, "VmHWM") for pid in daemon.worker_pids())])
            if done:
                replay.result()
                return peak
            time.sleep(0.05)


def worker_memory(bench: Bench) -> None:
    """A worker's peak resident memory, against that of one plain process."""
    ask_oracle(bench.recordings)
    for recording in bench.recordings:
        mine, theirs = _peak_of_a_worker(recording), peers.plain(recording.lines).peak_memory
        ratio = mine / theirs
        bench.report.rows.append(
            Row(
                f"{recording.name}: a worker's peak memory, against plain NVRTC's",
                mebibytes(mine),
                mebibytes(theirs),
                f"{ratio:.2f} times as much",
                ratio,
                "at most 1.3",
                ratio <= 1.3,
            )
        )


def three_archs(bench: Bench) -> None:
    """Warming for three archs, against the best possible schedule of plain NVRTC's work."""
    archs = (80, 90, 100)
    lines = [line for recording in bench.named("cupy", "torch") for line in recording.lines]
    work = [retargeted(line, arch) for line in lines for arch in archs]
    timings, bests = [], []
    for _ in range(bench.runs):
        plain = peers.plain(work, CORES)
        bests.append(max(sum(plain.seconds) / CORES, max(plain.seconds)))
        with Daemon("--workers", CORES) as daemon:
            timings.append(ours.warm(daemon, lines, "--arch", ",".join(f"sm_{a}" for a in archs)))
            if (failed := sum(daemon.stats()["errors"].values())) > plain.failures:
                raise BenchError(f"{failed} requests failed, and {plain.failures} in plain NVRTC")
    case = f"three archs on {CORES} cores, against the best possible time"
    bench.report.compare(case, median(timings), statistics.median(bests), 0.85)
    bench.report.notes.append(
        "The best possible time is the longer of plain NVRTC's total work divided by the cores and "
        "its slowest compile, both timed with all cores busy. That case does not compare images."
    )


def nvcc(bench: Bench) -> None:
    """nvcc behind ccache on three requests of each recording, against cubind on the same three."""
    for recording in bench.recordings:
        sources = [line for line in recording.lines if line["source"]]
        sample = Recording(recording.name, [sources[i] for i in spread(len(sources), 3)])
        try:
            theirs = [peers.nvcc_behind_ccache(line) for line in sample.lines]
        except Skipped as reason:
            bench.report.notes.append(f"{recording.name}: nvcc and ccache skipped: {reason}.")
            continue
        ask_oracle([sample])
        mine = _first_and_second_run(sample)
        for case, part, column in (("first", "cubind", 0), ("second", "second", 1)):
            timings = [pair[column] for pair in theirs]
            total = Timing(sum(t.wall for t in timings), sum(t.cpu for t in timings))
            name = f"{recording.name}: {case} run of {len(theirs)} requests, against ccache nvcc"
            bench.report.compare(name, mine[part], total)
