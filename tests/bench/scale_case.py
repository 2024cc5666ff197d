"""Whether ten times the input costs about ten times as much."""

import hashlib
import os
import statistics
import struct
import tempfile
import time
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench.compile_cases import Bench
from bench.report import Row, duration, mebibytes
from bench.timing import alternate
from support.daemon import Daemon
from support.processes import memory_bytes, wait_until

_KERNEL = 'extern "C" __global__ void go(int* out) { *out = 1; }\n'
_MOST = 11


def _compile_twice(daemon: Daemon, folder: Path, source: str) -> float:
    (folder / "k.cu").write_text(f"{source}{_KERNEL}")
    began = time.perf_counter()
    for _ in range(2):
        daemon.cubin("compile", "k.cu", "--arch", "sm_90", "-o", os.devnull, cwd=folder)
    return time.perf_counter() - began


def _source_size(daemon: Daemon, count: int) -> float:
    tag = uuid.uuid4().hex
    source = "".join(f"struct S{tag}{number} {{ int a, b, c, d; }};\n" for number in range(count))
    return _compile_twice(daemon, Path(tempfile.mkdtemp(dir=daemon.folder)), source)


def _header_count(daemon: Daemon, count: int) -> float:
    folder, tag = Path(tempfile.mkdtemp(dir=daemon.folder)), uuid.uuid4().hex
    for number in range(count):
        (folder / f"{tag}{number}.h").write_text(f"#pragma once\nstruct S{tag}{number};\n")
    includes = "".join(f'#include "{tag}{number}.h"\n' for number in range(count))
    return _compile_twice(daemon, folder, includes)


def _write_record(cache: Path, key: bytes, record: bytes) -> None:
    # A zstd frame of one block that is not compressed.
    frame = b"\x28\xb5\x2f\xfd\xa0" + struct.pack("<I", len(record))
    frame += struct.pack("<I", len(record) << 3 | 1)[:3] + record
    path = cache / "v1" / key.hex()[:2] / key.hex()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"cubind\0\1" + key + hashlib.sha256(frame).digest() + frame)


def _fill(cache: Path, entries: int) -> None:
    """Each Entry has its Manifest, and all share the empty Lookup set."""
    lookups = hashlib.sha256(b"L").digest()
    _write_record(cache, lookups, b"L")
    for number in range(entries):
        key = hashlib.sha256(str(number).encode()).digest()
        _write_record(cache, key, b"M\x0a\x20" + lookups)
        entry = b"E\x0a\x20" + key + b"\x12\x20" + lookups + b"\x22\x05cubin"
        _write_record(cache, hashlib.sha256(b"cubind entry 1" + key + lookups).digest(), entry)


def _start_on(cache: Path) -> tuple[float, float, int]:
    """Seconds until ready; until it has also measured the folder and served a request; memory."""
    began = time.perf_counter()
    with Daemon(cache_dir=cache) as daemon:
        wait_until(lambda: daemon.stats()["disk_cache_bytes"] > 2**20, "the folder's size")
        _compile_twice(daemon, daemon.folder, f"// {uuid.uuid4().hex}\n")
        seconds = time.perf_counter() - began
        return daemon.startup_seconds, seconds, memory_bytes(daemon.pid, "VmHWM")


def _ratio_row(case: str, small: float, large: float) -> Row:
    ratio = large / small
    text = f"{ratio:.1f} times as long"
    return Row(
        case, duration(large), duration(small), text, ratio, f"at most {_MOST}", ratio <= _MOST
    )


def ten_times(bench: Bench) -> None:
    """Ten times the source, the headers and the cache's entries."""
    cases: dict[str, tuple[Callable[[Daemon, int], float], int]] = {
        "a miss and a hit: 1 MiB of source, against 100 KiB": (_source_size, 1_600),
        "a miss and a hit: 7,000 headers, against 700": (_header_count, 700),
    }
    with Daemon() as daemon:
        for case, (measure, usual) in cases.items():
            jobs = {count: partial(measure, daemon, count) for count in (usual, 10 * usual)}
            times = map(statistics.median, alternate(jobs, bench.runs).values())
            bench.report.rows.append(_ratio_row(case, *times))

    with tempfile.TemporaryDirectory() as root:
        caches = {count: Path(root, str(count)) for count in (10_000, 100_000)}
        for count, cache in caches.items():
            _fill(cache, count)
        runs = alternate({n: partial(_start_on, cache) for n, cache in caches.items()}, bench.runs)
    small, large = ([statistics.median(c) for c in zip(*r, strict=True)] for r in runs.values())
    bench.report.rows += [
        _ratio_row(
            "start, measure the folder and serve: 100,000 entries, against 10,000",
            small[1],
            large[1],
        ),
        Row(
            "ready with 100,000 entries",
            duration(large[0]),
            "",
            "",
            large[0],
            "under 1 s",
            large[0] < 1,
        ),
        Row("the daemon's peak memory with them", mebibytes(large[2]), "", "", large[2]),
    ]
