"""Installs frameworks, runs a small job of each twice, and fails unless every compile is cached.

The second run has an empty home, as on a new node, and a restarted daemon. A job is a script,
tests/upstream/NAME_job.py, that starts with inline metadata (PEP 723):

    # /// script
    # dependencies = ["triton==3.9.0"]   # As last tested. Without --pinned, the newest.
    # [tool.upstream]
    # engines = ["triton"]               # Each must compile, and then hit in the second run.
    # quick = true                       # Whether it is small enough for CI.
    # ///
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomllib

from support.build import BUILD, program
from support.daemon import Daemon

FOLDER = Path(__file__).parent
# All that a job gets from this environment. Any other variable could name a warm cache.
INHERITED = ("CUDA_HOME", "CUDA_PATH", "LD_LIBRARY_PATH")
LONGEST_RUN_SECONDS = 1800


class JobError(Exception):
    pass


@dataclass(frozen=True)
class Job:
    script: Path
    pinned: Sequence[str]
    engines: Sequence[str]
    quick: bool

    @staticmethod
    def read(script: Path) -> "Job":
        block = re.search(r"(?ms)^# /// script$(.*?)^# ///$", script.read_text())
        if block is None:
            raise JobError(f"{script} has no `# /// script` block; see scripts/upstream --help")
        metadata = tomllib.loads(re.sub(r"(?m)^# ?", "", block[1]))
        own = metadata["tool"]["upstream"]
        return Job(script, metadata["dependencies"], own["engines"], own.get("quick", False))

    @property
    def name(self) -> str:
        return self.script.stem.removesuffix("_job")

    @property
    def unpinned(self) -> list[str]:
        return [*dict.fromkeys(requirement.partition("==")[0] for requirement in self.pinned)]


def all_jobs() -> list[Job]:
    return [Job.read(script) for script in sorted(FOLDER.glob("*_job.py"))]


def output_of(what: str, command: Sequence[object], **how: Any) -> str:
    done = subprocess.run(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **how
    )
    output: str = done.stdout.decode(errors="replace")
    if done.returncode != 0:
        raise JobError(f"{what} exited with {done.returncode}:\n{output[-3000:]}")
    return output


def install(job: Job, pinned: bool) -> Path:
    """Jobs share one environment, for PyTorch's sake, so run a job right after installing it."""
    python = BUILD / "upstream" / ("pinned" if pinned else "newest") / "bin/python"
    if not python.exists():
        output_of("venv", [sys.executable, "-m", "venv", python.parents[1]])
    wanted = job.pinned if pinned else ["--upgrade", *job.unpinned]
    output_of("pip", [python, "-m", "pip", "install", "--quiet", "--no-compile", *wanted])
    return python


def versions_in(python: Path, job: Job) -> str:
    names = [requirement.partition("[")[0] for requirement in job.unpinned]
    code = f"from importlib.metadata import version\nfor n in {names}: print(n, version(n))"
    return ", ".join(output_of("the look for its packages", [python, "-c", code]).splitlines())


def run(job: Job, python: Path, daemon: Daemon) -> Any:
    """Returns the report of `cubin run`."""
    home, report = daemon.folder / "job", daemon.folder / "report.json"
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir()
    env = {name: os.environ[name] for name in INHERITED if name in os.environ}
    env |= {name: daemon.env[name] for name in ("CUBIND_ADDRESS", "XDG_RUNTIME_DIR")}
    env |= {"HOME": str(home), "TMPDIR": str(home), "PATH": f"{python.parent}:{os.environ['PATH']}"}
    command = [program("cubin"), "run", "--report", report, "--", python, job.script]
    output_of("the job", command, env=env, cwd=home, timeout=LONGEST_RUN_SECONDS)
    return json.loads(report.read_text())


def faults_in(job: Job, first: Any, second: Any) -> Iterator[str]:
    for which, report, count in (("first", first, "compiled"), ("second", second, "hits")):
        for row in report["uncached"]:
            if row["is_compile"] or "several input files" in row["reason"]:
                yield f"the {which} run had uncached calls of {row['engine']}: {row['reason']}"
        for engine in job.engines:
            if not report["engines"].get(engine, {}).get(count):
                yield f"the {which} run's report has 0 {count} for {engine}"
    for row in second["kernels"]:
        if row["outcome"] == "compiled":
            yield f"the second run repeated a compile by {row['engine']}: {row['name']}"


def check(job: Job, python: Path) -> str:
    """Returns a summary, or raises JobError."""
    with Daemon() as daemon:
        first = run(job, python, daemon)
        daemon.restart()
        second = run(job, python, daemon)
    if faults := list(faults_in(job, first, second)):
        raise JobError("\n".join(faults))
    return f"{first['compiled']} compiled, then {second['hits']} hits"


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="scripts/upstream",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    jobs = {job.name: job for job in all_jobs()}
    add = parser.add_argument
    add("names", nargs="*", metavar="JOB", help=f"{', '.join(jobs)} (default: all)")
    add("--quick", action="store_true", help="leave out the jobs that are too large for CI")
    add("--pinned", action="store_true", help="install the versions that were last tested")
    add("--python", type=Path, help="install nothing, and use the packages that this Python has")
    options = parser.parse_args()
    if unknown := set(options.names) - set(jobs):
        parser.error(f"no such job: {', '.join(sorted(unknown))}; there are {', '.join(jobs)}")
    chosen = [jobs[name] for name in options.names or jobs if jobs[name].quick or not options.quick]
    if not chosen:
        parser.error("none of those jobs is quick")
    failed = []
    for job in chosen:
        began = time.monotonic()
        try:
            python = options.python.absolute() if options.python else install(job, options.pinned)
            print(f"{job.name}, with {versions_in(python, job)}", flush=True)
            summary = check(job, python)
            print(f"  passed in {time.monotonic() - began:.0f} s: {summary}", flush=True)
        except (JobError, OSError, subprocess.TimeoutExpired) as error:
            print(f"  {job.name} FAILED: {error}", flush=True)
            failed.append(job.name)
    print(f"{len(failed)} of {len(chosen)} failed", *failed)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
