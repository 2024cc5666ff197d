"""Measures `cubin run`: start-up anywhere, and CuPy and PyTorch scripts if there is a GPU.

PYTHONPATH=tests python3 -m bench.frameworks [--runs N]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from statistics import median

from bench.report import Report, Row, duration
from bench.timing import CORES
from support.build import BUILD, private_environment, program
from support.daemon import Daemon
from support.gpu import find_gpu
from support.shim import PROGRAMS


@dataclass(frozen=True)
class Sample:
    stdout: bytes
    wall: float
    # Inside nvrtcCompileProgram, and opening the client. 0 if the shim was not there to time it.
    compiling: float = 0
    requests: int = 0


def timed(command: Sequence[str | Path], env: Mapping[str, str]) -> Sample:
    began = time.perf_counter()
    done = subprocess.run(command, env=env, capture_output=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{command} failed:\n{done.stderr.decode(errors='replace')}")
    return Sample(done.stdout, time.perf_counter() - began)


def run_job(script: Path, variables: Mapping[str, str] | None) -> Sample:
    """In a new home, so that every cache on disk is empty. None means without cubind."""
    with tempfile.TemporaryDirectory() as folder:
        env, report = private_environment(Path(folder)), Path(folder) / "report.json"
        for name in ("CUPY_CACHE_DIR", "PYTORCH_KERNEL_CACHE_PATH", "CUDA_CACHE_PATH"):
            env.pop(name, None)
        if variables is None:
            return timed([sys.executable, script], env)
        command = [program("cubin"), "run", "--report", report, "--", sys.executable, script]
        sample = timed([str(word) for word in command], env | dict(variables))
        figures = json.loads(report.read_text())
        return Sample(sample.stdout, sample.wall, figures["spent_seconds"], figures["requests"])


def measure_job(module: str, runs: int) -> dict[str, list[Sample]]:
    script = PROGRAMS / f"{module}_job.py"
    samples: dict[str, list[Sample]] = {"plain": [], "in process": [], "cold": [], "warm": []}
    for _ in range(runs):
        with Daemon() as daemon:
            served = {name: daemon.env[name] for name in ("CUBIND_ADDRESS", "CUBIND_CACHE_DIR")}
            served["CUBIND_REQUIRED"] = "1"
            samples["plain"].append(run_job(script, None))
            # With no daemon, the shim times the program's own NVRTC.
            absent = {"CUBIND_ADDRESS": f"unix:{daemon.folder}/absent"}
            samples["in process"].append(run_job(script, absent))
            samples["cold"].append(run_job(script, served))
            samples["warm"].append(run_job(script, served))
    return samples


def add_job_rows(report: Report, module: str, samples: Mapping[str, Sequence[Sample]]) -> None:
    if len({sample.stdout for runs in samples.values() for sample in runs}) != 1:
        report.failures.append(f"{module}: the results differ")
    wall = {name: median(s.wall for s in runs) for name, runs in samples.items()}
    compiling = {name: median(s.compiling for s in runs) for name, runs in samples.items()}
    title = f"{module}, {samples['cold'][0].requests} requests"
    report.compare(f"{title}, warm, compiling", compiling["warm"], compiling["in process"], 50)
    report.compare(f"{title}, warm, whole script", wall["warm"], wall["plain"])
    report.compare(
        f"{title}, cold, compiling", compiling["cold"], compiling["in process"], 1 / 1.05
    )
    report.compare(f"{title}, cold, whole script", wall["cold"], wall["plain"], 1 / 1.05)


def add_start_up_rows(report: Report) -> None:
    command = [sys.executable, "-S", "-c", "import ctypes"]
    preload = {"LD_PRELOAD": str(BUILD / "lib/libcubind-shim.so")}
    ways: dict[str, tuple[list[str], dict[str, str]]] = {
        "plain": (command, {}),
        "each process, with the shim": (command, preload),
        "the whole job, with `cubin run` itself": (
            [str(program("cubin")), "run", "--", *command],
            {},
        ),
    }
    times: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(50):
        for name, (words, variables) in ways.items():
            times[name].append(timed(words, os.environ | variables).wall)
    plain = times.pop("plain")
    for name, walls in times.items():
        more = 1e3 * median(wall - beside for wall, beside in zip(walls, plain))
        texts = (duration(median(walls)), duration(median(plain)), f"{more:+.2f} ms")
        report.rows.append(Row(f"start-up of Python: {name}", *texts, more, "+5 ms", more <= 5))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="take medians of this many runs")
    runs = max(parser.parse_args().runs, 1)
    gpu = find_gpu()
    report = Report(
        f"{CORES} cores, {gpu.name if gpu else 'no GPU'}; medians of {runs} alternated runs, and of"
        " 50 for start-up. A result in x is the time without cubind divided by the time with it."
    )
    add_start_up_rows(report)
    modules = [module for module in ("cupy", "torch") if gpu and find_spec(module)]
    if len(modules) < 2:
        report.notes.append("The other rows need a GPU, CuPy and PyTorch.")
    with ThreadPoolExecutor(2 if CORES >= 8 else 1) as pool:
        for module, samples in zip(modules, pool.map(measure_job, modules, [runs] * 2)):
            add_job_rows(report, module, samples)
    print(report.markdown())
    return 1 if report.failures else 0


if __name__ == "__main__":
    sys.exit(main())
