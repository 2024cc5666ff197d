"""cubind, used as its users use it."""

import json
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bench.recording import Line, Recording, prepared_again, write_lines
from bench.timing import BenchError, Timing, run_timed, tree_cpu
from support.build import program
from support.daemon import Daemon


def warm(daemon: Daemon, lines: Sequence[Line], *flags: object) -> Timing:
    """One new `cubin warm` process. The CPU time includes the daemon's and its workers'."""
    folder = Path(tempfile.mkdtemp(dir=daemon.folder))
    path = write_lines(folder / "requests.jsonl", map(prepared_again, lines))
    before = tree_cpu(daemon.pid)
    timing, code, output = run_timed([program("cubin"), "warm", path, *flags], daemon.env)
    # A recording may hold a source that does not compile.
    if code not in (0, 1):
        raise BenchError(f"cubin warm exited with {code}:\n{output[-2000:]}")
    return Timing(timing.wall, timing.cpu + tree_cpu(daemon.pid) - before)


def replay(daemon: Daemon, recording: Recording, jobs: int) -> Timing:
    """Receives every image, and checks it afterwards."""
    out = Path(tempfile.mkdtemp(dir=daemon.folder))
    timing = warm(daemon, recording.lines, "--jobs", jobs, "--out", out)
    recording.check(out)
    return timing


def request_file(daemon: Daemon, line: Line) -> Path:
    """The line as cubind-latency reads it."""
    fields = [line.get("name") or "", line["source"], *line.get("options", ())]
    with tempfile.NamedTemporaryFile("w", dir=daemon.folder, delete=False) as file:
        file.writelines(field + "\0" for field in fields)
    return Path(file.name)


def latency(daemon: Daemon, *arguments: object, client_cache: bool = True) -> list[float]:
    """What cubind-latency prints, in seconds."""
    env = daemon.env | ({} if client_cache else {"CUBIND_CLIENT_CACHE_SIZE": "0"})
    command = [str(word) for word in (program("cubind-latency"), *arguments)]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    if done.returncode != 0:
        raise BenchError(done.stderr)
    return [json.loads(word) / 1e6 for word in done.stdout.split()]
