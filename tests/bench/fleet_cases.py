"""The cases with several daemons, a shared cache or a proxy."""

import contextlib
import re
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import Any

from bench import ours, peers
from bench.compile_cases import Bench
from bench.recording import Recording, ask_oracle, write_lines
from bench.report import Row, duration, figure, markdown
from bench.timing import CORES, BenchError, Skipped, Timing, alternate, median
from support.daemon import Daemon
from support.fleet import NO_CREDENTIALS, Pool
from support.servers import Haproxy, Redis, find_program

DAEMONS = 4
CROWD = 50
NEW_DAEMON = 50
SLOWDOWN_IN_OUTAGE = 1.1


def _prepare(bench: Bench, *programs: str) -> Recording:
    if missing := [name for name in programs if not find_program(name)]:
        raise Skipped(f"there is no {' or '.join(missing)} here; run scripts/setup --servers")
    recording = bench.named("cupy")[0]
    ask_oracle([recording])
    return recording


def _member(url: str, *flags: object) -> Daemon:
    return Daemon("--shared-cache", url, *flags, env=NO_CREDENTIALS)


@contextlib.contextmanager
def _empty_store(kind: str) -> Iterator[str]:
    if kind == "Redis":
        with Redis() as redis:
            yield redis.url
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield f"file://{folder}"


def _fleet_run(kind: str, recording: Recording) -> dict[str, Any]:
    with _empty_store(kind) as url, contextlib.ExitStack() as stack:
        workers = max(1, CORES // DAEMONS)
        daemons = [stack.enter_context(_member(url, "--workers", workers)) for _ in range(DAEMONS)]
        with ThreadPoolExecutor(DAEMONS) as threads:
            runs = list(threads.map(lambda one: ours.replay(one, recording, 4 * CORES), daemons))
        stats = [daemon.stats() for daemon in daemons]
        new = stack.enter_context(_member(url))
        return {
            "fleet": Timing(max(run.wall for run in runs), sum(run.cpu for run in runs)),
            "compiles": sum(one["compiles"] for one in stats),
            "bytes": sum(one["shared_caches"][0]["bytes_written"] for one in stats),
            "new": ours.replay(new, recording, jobs=1),
            "new compiles": new.stats()["compiles"],
            "new bytes": new.stats()["shared_caches"][0]["bytes_read"],
        }


def four_daemons(bench: Bench) -> None:
    """Four daemons share Redis or a folder and replay at once; then a new one replays serially."""
    recording, report = _prepare(bench, "redis-server"), bench.report
    kinds = ("Redis", "a folder")
    jobs: dict[str, Callable[[], Any]] = {k: partial(_fleet_run, k, recording) for k in kinds}
    # Each of four machines would compile it all. Lines that fail do so on every daemon.
    jobs["plain"] = lambda: peers.plain(recording.lines * DAEMONS, CORES).timing
    jobs["serial"] = lambda: peers.plain(recording.lines).timing
    results = alternate(jobs, bench.runs)
    failing = recording.images.count(None)
    wanted = recording.distinct_requests() + (DAEMONS - 1) * failing
    if failing:
        report.notes.append(
            f"{failing} of {recording.name}'s lines do not compile. Errors are not shared, so each "
            "daemon compiles those, and the targets for compiles allow for it."
        )
    table = []
    for kind in kinds:
        runs, case = results[kind], f"{recording.name}: four daemons on {kind}"
        for name, key, target, peer in (
            (f"{case}, compiles", "compiles", wanted, DAEMONS * len(recording.lines)),
            (f"{case}, then a new one, compiles", "new compiles", failing, len(recording.lines)),
        ):
            most = max(run[key] for run in runs)
            report.rows.append(
                Row(name, str(most), str(peer), "", most, str(target), most == target)
            )
        report.compare(case, median([run["fleet"] for run in runs]), median(results["plain"]))
        new = median([run["new"] for run in runs])
        report.compare(f"{case}, then a new one", new, median(results["serial"]), NEW_DAEMON)
        table.append([kind, f"{runs[0]['bytes']:,}", f"{runs[0]['new bytes']:,}"])
    header = ["shared cache", "bytes written by the four", "bytes read by the new one"]
    report.tables.append(markdown(header, table))


def _traffic(redis: Redis) -> list[int]:
    """The commands that Redis has run, those in scripts included, and its bytes in and out."""
    counts = dict(re.findall(r"(\w+):(\d+)", redis.call("INFO", "stats").decode()))
    names = ("commands_processed", "net_input_bytes", "net_output_bytes")
    return [int(counts[f"total_{name}"]) for name in names]


def _start_together(redis: Redis, recording: Recording) -> tuple[int, list[str]]:
    """The compiles of a crowd of new daemons, and the cells that say what Redis saw."""
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(CROWD) as threads:
        daemons = [stack.enter_context(_member(redis.url, "--workers", 1)) for _ in range(CROWD)]
        path = write_lines(daemons[0].folder / "job.jsonl", recording.lines)
        before, began = _traffic(redis), time.monotonic()
        warm = ("warm", path, "--jobs", 1, "--out")
        runs = [threads.submit(d.cubin, *warm, d.folder / "out", timeout=1800) for d in daemons]
        busiest, last = 0.0, (began, before[0])
        while wait(runs, timeout=1).not_done:
            now = (time.monotonic(), _traffic(redis)[0])
            busiest, last = max(busiest, (now[1] - last[1]) / (now[0] - last[0])), now
        seconds = time.monotonic() - began
        commands, taken, sent = (new - old for new, old in zip(_traffic(redis), before))
        connections = len(redis.call("CLIENT", "LIST").splitlines()) - 1
        for one, run in zip(daemons, runs):
            run.result()
            recording.check(one.folder / "out")
        figures = (commands, commands / seconds, busiest, taken, sent, connections)
        cells = [duration(seconds), *(f"{one:,.0f}" for one in figures)]
        return sum(one.stats()["compiles"] for one in daemons), cells


def fifty_daemons(bench: Bench) -> None:
    """Fifty daemons start one job together against an empty Redis, and then fifty new ones."""
    whole, table = _prepare(bench, "redis-server"), []
    # Errors are not shared, so each daemon would compile those lines.
    recording = whole.without_failures()
    with Redis() as redis:
        for state, wanted in (("empty", recording.distinct_requests()), ("filled", 0)):
            compiles, cells = _start_together(redis, recording)
            name = f"{recording.name}: fifty daemons, Redis {state}, compiles"
            sent = str(CROWD * len(recording.lines))
            row = Row(name, str(compiles), sent, "", compiles, str(wanted), compiles == wanted)
            bench.report.rows.append(row)
            table.append([state, *cells])
    header = ["Redis", "time", "commands", "a second", "in the busiest second"]
    bench.report.tables.append(markdown([*header, "bytes in", "bytes out", "connections"], table))


def _run_alone(recording: Recording) -> Timing:
    with Daemon() as daemon:
        return ours.replay(daemon, recording, jobs=1)


def _run_in_outage(fault: str, recording: Recording) -> Timing:
    with Redis() as redis, _member(redis.url) as daemon, ThreadPoolExecutor(1) as threads:
        run = threads.submit(ours.replay, daemon, recording, 1)
        while not run.done() and daemon.stats()["requests"] < len(recording.lines) // 3:
            time.sleep(0.2)
        {"killed": redis.kill, "frozen": redis.freeze}[fault]()
        timing = run.result()
        if not daemon.stats()["shared_caches"][0]["errors"]:
            raise BenchError("the recording ended before Redis was lost; use a longer one")
        return timing


def outages(bench: Bench) -> None:
    """A serial first run, a third of the way into which Redis is killed or frozen."""
    recording, faults = _prepare(bench, "redis-server"), ("killed", "frozen")
    jobs: dict[str, Callable[[], Timing]] = {
        "alone": partial(_run_alone, recording),
        "plain": lambda: peers.plain(recording.lines).timing,
    }
    jobs |= {fault: partial(_run_in_outage, fault, recording) for fault in faults}
    took = {
        who: median(runs) for who, runs in alternate(jobs, bench.runs, bench.side_by_side).items()
    }
    for fault in faults:
        case, ratio = f"{recording.name}: Redis {fault}", took[fault].wall / took["alone"].wall
        bench.report.rows.append(
            Row(
                f"{case}, no failed request, time against no shared cache",
                duration(took[fault].wall),
                duration(took["alone"].wall),
                f"{figure(ratio)} of it",
                ratio,
                f"at most {SLOWDOWN_IN_OUTAGE}",
                ratio <= SLOWDOWN_IN_OUTAGE,
            )
        )
        bench.report.compare(f"{case}, against plain NVRTC", took[fault], took["plain"])


def restarted_pool(bench: Bench) -> None:
    """Three daemons behind HAProxy, restarted in turn while the recording is replayed."""
    recording = _prepare(bench, "redis-server", "haproxy")
    flags = ("--workers", max(1, CORES // 3), "--drain-delay", "1500ms")
    restarted = threading.Event()

    def load(client: Daemon, address: str) -> list[float]:
        passes: list[float] = []
        path = write_lines(client.folder / "requests.jsonl", recording.lines)
        while not restarted.is_set():
            out = Path(tempfile.mkdtemp(dir=client.folder))
            flags = ["--address", address, "--jobs", 2 * CORES, "--out", out]
            result = client.cubin.json("warm", path, *flags, expect=None, timeout=3600)
            if "error" in result or result["failed"] != recording.images.count(None):
                raise BenchError(f"requests failed behind HAProxy: {result}")
            recording.check(out)
            passes.append(result["seconds"])
        return passes

    with (
        Redis() as redis,
        Pool(3, "--shared-cache", redis.url, *flags) as pool,
        Haproxy(pool.ports) as proxy,
        ThreadPoolExecutor(1) as threads,
    ):
        loading = threads.submit(load, pool.daemons[0], proxy.address)
        try:
            pool.restart_in_turn()
        finally:
            restarted.set()
            passes = loading.result()
    case, sent = (
        f"{recording.name}: three daemons behind HAProxy",
        len(passes) * len(recording.lines),
    )
    bench.report.rows.append(
        Row(f"{case}, restarted in turn, failed requests", f"0 of {sent:,}", "", "", 0, "0", True)
    )
    plain = peers.plain(recording.lines, CORES).timing
    bench.report.compare(f"{case}, first pass during the restarts", passes[0], plain)
