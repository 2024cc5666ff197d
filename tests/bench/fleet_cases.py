"""The cases with several daemons, a shared cache or a proxy."""

import contextlib
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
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
