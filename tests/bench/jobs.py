"""Times whole Python jobs with and without `cubin run`, from empty and from warm caches.

PYTHONPATH=tests python3 -m bench.jobs SCRIPT... [--ranks N] [--parallel N] [--logs DIR]

  plain cold    without cubind; every cache is empty
  floor         without cubind; the frameworks' own caches are warm
  cubind cold   every cache is empty, and the daemon is not yet started
  cubind warm   only cubind's cache folder is warm, and the daemon is not yet started

With --pod, cubind comes from LD_PRELOAD alone, and only its shared cache, a folder, stays warm.
--edit adds a run like `cubind warm` after a change to one of DeepGEMM's headers, and gives the time
that each run waited for DeepGEMM's calls of nvcc.

The two cold runs of a job go side by side, and then its other two, so that each pair meets the same
load. Without cubind, JAX's cache is on and keeps even the smallest executable; with cubind it is
off, as by default. Exits with 1 if a run fails.
"""

import argparse
import contextlib
import json
import os
import runpy
import secrets
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from pathlib import Path

from support.build import BUILD, private_environment

_DECLARED = runpy.run_path(str(BUILD / "lib/cubind/frameworks/declared.py"))
FRAMEWORK_FOLDERS = ("CUDA_CACHE_PATH", "HOME", *_DECLARED["CACHE_VARIABLES"])
JAX_FOLDER = "JAX_COMPILATION_CACHE_DIR"
TIMED_NVCC = """#!/bin/bash
TIMEFORMAT=%R
{{ time {nvcc} "$@" 2>&3; }} 3>&2 2>>{log}
"""


@dataclass
class Run:
    """All the ranks of one start of a job."""

    name: str
    seconds: float = 0
    failure: str = ""
    # The last line that the first rank printed.
    output: str = ""
    # Counted in the ranks' Triton folders, so it includes any kernel that cubind never saw.
    triton_kernels: int = 0
    # From `cubin run --report`: requests, hits and compiled under each engine, over all ranks.
    engines: dict[str, dict[str, int]] = field(default_factory=dict)
    nvcc_seconds: float = 0

    def row(self, job: str) -> str:
        counts = "; ".join(
            f"{engine} {n['requests']} requests, {n['hits']} hits, {n['compiled']} compiled"
            for engine, n in self.engines.items()
        )
        if self.nvcc_seconds:
            counts += f" ({self.nvcc_seconds:.1f} s in nvcc)"
        cells = (job, self.name, self.failure or f"{self.seconds:.1f} s", self.triton_kernels)
        return f"| {' | '.join(map(str, cells))} | {counts} | {self.output[:200]} |"


class Machine:
    """One user's daemon, and each rank's own framework caches."""

    def __init__(self, script: Path, options: argparse.Namespace, with_cubind: bool) -> None:
        self._script, self._options, self._with_cubind = script, options, with_cubind
        self._folder = Path(tempfile.mkdtemp(prefix="cubind-job-"))
        self._env = private_environment(self._folder)
        # Otherwise each JAX process takes three quarters of the GPU's memory.
        self._env.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        self._env.pop(JAX_FOLDER, None)
        self._folders = [one for one in FRAMEWORK_FOLDERS if one != JAX_FOLDER]
        if not with_cubind and not options.jax_defaults:
            self._folders.append(JAX_FOLDER)
            self._env["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
        if with_cubind and options.pod:
            (key := self._folder / "key").touch(0o600)
            key.write_text(secrets.token_hex(32))
            self._env["CUBIND_SIGNING_KEY_FILE"] = str(key)
            (self._folder / "shared").mkdir()
            self._env["CUBIND_SHARED_CACHE"] = f"file://{self._folder}/shared"
        self._nvcc_times = self._folder / "nvcc-times"
        if options.edit:
            (script := self._folder / "timed-nvcc").touch(0o700)
            nvcc = shlex.quote(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc")
            script.write_text(TIMED_NVCC.format(nvcc=nvcc, log=shlex.quote(str(self._nvcc_times))))
            self._env["DG_JIT_NVCC_COMPILER"] = str(script)

    def _cubin(self, *arguments: str) -> str:
        command = [self._options.cubin, *arguments]
        done = subprocess.run(command, env=self._env, capture_output=True, check=False, timeout=60)
        return done.stdout.decode(errors="replace")

    def _start(self, rank: int, log: Path) -> "subprocess.Popen[bytes]":
        env = dict(self._env)
        for variable in self._folders:
            folder = self._folder / "frameworks" / str(rank) / variable
            folder.mkdir(parents=True, exist_ok=True)
            env[variable] = str(folder)
        command = [sys.executable, str(self._script)]
        if self._with_cubind and self._options.pod:
            env["LD_PRELOAD"] = str(self._options.cubin.parent.parent / "lib/libcubind-shim.so")
        elif self._with_cubind:
            command[:0] = [self._options.cubin, "run", "--report", f"{log}.json", "--"]
        with open(f"{log}.out", "wb") as out, open(f"{log}.err", "wb") as err:
            return subprocess.Popen(
                command,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )

    def run(self, name: str) -> Run:
        run, options = Run(name), self._options
        stem = f"{self._script.stem}-{name.replace(' ', '-')}"
        logs = [
            options.logs / f"{stem}-{rank + 1}-of-{options.ranks}" for rank in range(options.ranks)
        ]
        self._nvcc_times.write_text("")
        began = time.monotonic()
        ranks = [self._start(rank, log) for rank, log in enumerate(logs)]
        try:
            for rank, log in zip(ranks, logs):
                if code := rank.wait(max(options.deadline - time.monotonic(), 0)):
                    errors = Path(f"{log}.err").read_text(errors="replace")
                    print(f"{stem} exited with {code}:\n{errors[-1500:]}", file=sys.stderr)
                    run.failure = f"exit code {code}"
        except subprocess.TimeoutExpired:
            run.failure = f"stopped after {time.monotonic() - began:.0f} s"
        finally:
            run.seconds = time.monotonic() - began
            for rank in ranks:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(rank.pid, signal.SIGKILL)
                rank.wait()
        run.output = Path(f"{logs[0]}.out").read_text(errors="replace").strip().rpartition("\n")[2]
        run.triton_kernels = len(
            list(self._folder.glob("frameworks/*/TRITON_CACHE_DIR/*/__grp__*"))
        )
        for report in filter(Path.exists, (Path(f"{log}.json") for log in logs)):
            for engine, counts in json.loads(report.read_text()).get("engines", {}).items():
                total = run.engines.setdefault(engine, {"requests": 0, "hits": 0, "compiled": 0})
                for key in total:
                    total[key] += counts[key]
        if self._with_cubind and options.pod:
            run.engines = self._daemons_counts()
        run.nvcc_seconds = sum(map(float, self._nvcc_times.read_text().split()))
        return run

    def _daemons_counts(self) -> dict[str, dict[str, int]]:
        stats = json.loads(self._cubin("stats", "--json"))
        kept, requests = stats["artifacts"], stats["requests"]
        rows = {
            "compilers": (requests, requests - stats["cache"]["miss"], stats["compiles"]),
            "Artifacts": (kept["hits"] + kept["misses"], kept["hits"], kept["uploads"]),
        }
        return {name: dict(zip(("requests", "hits", "compiled"), n)) for name, n in rows.items()}

    def explain_misses(self) -> None:
        path = self._options.logs / f"{self._script.stem}-latest-misses.txt"
        path.write_text(self._cubin("explain", "--recent"))

    def leave_only_cubinds_folder(self) -> None:
        if self._with_cubind:
            self._cubin("stop")
        shutil.rmtree(self._folder / "frameworks", ignore_errors=True)
        if self._options.pod:
            shutil.rmtree(self._env["CUBIND_CACHE_DIR"], ignore_errors=True)

    def close(self) -> None:
        self.leave_only_cubinds_folder()
        shutil.rmtree(self._folder, ignore_errors=True)


def measure(script: Path, options: argparse.Namespace) -> list[Run]:
    with (
        contextlib.closing(Machine(script, options, with_cubind=False)) as plain,
        contextlib.closing(Machine(script, options, with_cubind=True)) as served,
        ThreadPoolExecutor(2) as pool,
    ):
        machines = [served] if options.only_cubind else [served, plain]
        runs = list(pool.map(Machine.run, machines, ["cubind cold", "plain cold"]))
        if not options.only_cold:
            served.leave_only_cubinds_folder()
            runs += pool.map(Machine.run, machines, ["cubind warm", "floor"])
            served.explain_misses()
        if options.edit:
            served.leave_only_cubinds_folder()
            text = options.edit.read_bytes()
            try:
                options.edit.write_bytes(text + b"\nstatic_assert(sizeof(char) == 1);\n")
                runs.append(served.run("cubind after an edit"))
            finally:
                options.edit.write_bytes(text)
        return runs


def comparisons(job: str, runs: list[Run]) -> list[str]:
    done = {run.name: run for run in runs if not run.failure}
    pairs = [("cubind cold", "plain cold"), ("cubind warm", "floor"), ("cubind warm", "plain cold")]
    return [
        f"{job}: {ours} takes {done[ours].seconds / done[peer].seconds:.2f} times as long"
        f" as {peer}; their last lines "
        + ("match" if done[ours].output == done[peer].output else "differ")
        for ours, peer in pairs
        if ours in done and peer in done
    ]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("scripts", nargs="+", type=Path, metavar="SCRIPT", help="a Python job with no arguments")
    add("--ranks", type=int, default=1, help="start this many copies of each run together")
    add("--parallel", type=int, default=1, help="measure this many jobs side by side")
    add("--only-cubind", action="store_true", help="leave out the runs without cubind")
    add("--only-cold", action="store_true", help="leave out the second runs")
    add("--jax-defaults", action="store_true", help="leave JAX's cache off without cubind too")
    add("--pod", action="store_true", help="use LD_PRELOAD and a shared cache, not `cubin run`")
    add("--edit", type=Path, metavar="HEADER", help="change this file for one more run; see above")
    add("--timeout", type=float, default=3600, help="stop all runs after this many seconds")
    add("--cubin", type=Path, default=BUILD / "bin/cubin", help="default: the one in the build")
    add("--logs", type=Path, default=BUILD / "bench-jobs", help="for each run's output and report")
    options = parser.parse_args()
    if min(options.ranks, options.parallel) < 1:
        parser.error("--ranks and --parallel must be at least 1")
    if options.edit and len(options.scripts) > 1:
        parser.error("--edit takes one script, since the others would see the change")
    for path in filter(None, (options.cubin, options.edit, *options.scripts)):
        if not path.is_file():
            parser.error(f"{path} is not a file")
    options.logs.mkdir(parents=True, exist_ok=True)
    options.deadline = time.monotonic() + options.timeout
    return options


def main() -> int:
    options = parse_options()
    cores = len(os.sched_getaffinity(0))
    print(f"{cores} cores; ranks: {options.ranks}; jobs side by side: {options.parallel}\n")
    print("| job | run | time | Triton kernels on disk | cubind's counts | last line |")
    print("|---|---|---|---|---|---|", flush=True)
    lines, failed = [""], False
    with ThreadPoolExecutor(options.parallel) as pool:
        jobs = {pool.submit(measure, script, options): script.stem for script in options.scripts}
        for job in as_completed(jobs):
            runs = job.result()
            print("\n".join(run.row(jobs[job]) for run in runs), flush=True)
            lines += comparisons(jobs[job], runs)
            failed |= any(run.failure for run in runs)
    print("\n".join(lines))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
