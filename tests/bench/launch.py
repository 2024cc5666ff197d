"""Measures the host time of one launch from Python, beside CuPy's RawKernel and Triton.

PYTHONPATH=tests:client/python python3 -m bench.launch [--runs N] [--stand-in]
"""

import argparse
import functools
import platform
import sys
import time
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

import cubind
from bench.report import Report, duration, markdown
from bench.timing import BenchError
from support import stand_ins
from support.daemon import Daemon
from support.gpu import find_gpu

SOURCE = """
extern "C" __global__ void saxpy(float a, const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}"""
SIZE = 256
# Few enough for the driver's queue, so that no launch waits for the GPU.
BATCH = 500

Launch = Callable[[], object]


def measure(
    launches: Mapping[str, Launch], runs: int, wait: Launch, clock: Callable[[], float]
) -> dict[str, float]:
    """The median seconds of each launch. They take turns, and a first round is not counted."""
    times: dict[str, list[float]] = {name: [] for name in launches}
    for _ in range(runs + 1):
        for name, launch in launches.items():
            wait()
            began = clock()
            for _ in range(BATCH):
                launch()
            times[name].append((clock() - began) / BATCH)
    wait()
    return {name: median(seconds[1:]) for name, seconds in times.items()}


def compile_saxpy() -> Any:
    with Daemon() as daemon:
        return cubind.Client(daemon.address).compile(SOURCE).kernel("saxpy")


def on_gpu(runs: int, gpu_name: str) -> str:
    import cupy
    import numpy
    import torch
    import triton

    from bench.launch_triton import saxpy as triton_saxpy

    saxpy, raw = compile_saxpy(), cupy.RawKernel(SOURCE, "saxpy")
    x, y, typed_y, raw_y = (cupy.full(SIZE, value, cupy.float32) for value in (1, 0, 0, 0))
    tx, ty, triton_y = (torch.full((SIZE,), value, device="cuda") for value in (1.0, 0.0, 0.0))
    # RawKernel needs typed scalars. Making them here, and not in each launch, favours it.
    a, n = numpy.float32(2), numpy.int32(SIZE)
    launches: dict[str, Launch] = {
        "arrays": lambda: saxpy(1, SIZE, 2.0, x, y, SIZE),
        "typed": lambda: saxpy((1,), (SIZE,), a, x, typed_y, n),
        "raw": lambda: raw((1,), (SIZE,), (a, x, raw_y, n)),
        "tensors": lambda: saxpy(1, SIZE, 2.0, tx, ty, SIZE),
        "triton": lambda: triton_saxpy[(1,)](2.0, tx, triton_y, SIZE, SIZE),
    }
    seconds = measure(launches, runs, torch.cuda.synchronize, time.perf_counter)
    for name, output in zip(launches, (y, typed_y, raw_y, ty, triton_y)):
        if output.tolist() != [2 * BATCH * (runs + 1)] * SIZE:
            raise BenchError(f"the launches of `{name}` gave a wrong result")

    versions = [f"{module.__name__} {module.__version__}" for module in (cupy, torch, triton)]
    report = Report(f"{gpu_name}; {', '.join(versions)}; {describe_runs(runs)}")
    report.compare("CuPy arrays, against RawKernel", seconds["arrays"], seconds["raw"], 1)
    report.compare(
        "the same, with its tuples and NumPy scalars", seconds["typed"], seconds["raw"], 1
    )
    report.compare("PyTorch tensors, against Triton", seconds["tensors"], seconds["triton"], 1)
    return report.markdown()


def on_stand_in(runs: int, library: Path) -> str:
    stand_ins.Driver(library).set_kernel("saxpy", [4, 8, 8, 4], logs=False)
    stand_ins.install_frameworks()
    saxpy = compile_saxpy()
    arrays = {
        "CuPy arrays": stand_ins.Array(4096),
        "PyTorch tensors": stand_ins.Tensor(4096, dtype="torch.float32"),
        "addresses": 4096,
    }
    launches: dict[str, Launch] = {
        name: functools.partial(saxpy, 1, SIZE, 2.0, x, x, SIZE) for name, x in arrays.items()
    }
    seconds = measure(launches, runs, lambda: None, time.thread_time)
    rows = [[name, duration(each)] for name, each in seconds.items()]
    return f"No GPU: the driver and the arrays are stand-ins; {describe_runs(runs)}\n\n" + markdown(
        ["arguments", "cubind's CPU time"], rows
    )


def describe_runs(runs: int) -> str:
    return f"Python {platform.python_version()}; medians of {runs} runs of {BATCH} launches."


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=101, help="batches of each (default: 101)")
    parser.add_argument(
        "--stand-in",
        nargs="?",
        type=Path,
        const=stand_ins.MOCK_DRIVER,
        metavar="LIBCUDA",
        help="time cubind alone, against the tests' mock driver",
    )
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    if options.stand_in:
        print(on_stand_in(options.runs, options.stand_in))
        return 0
    if (gpu := find_gpu()) is None:
        parser.error("there is no GPU; --stand-in measures cubind's own part without one")
    if missing := [name for name in ("cupy", "torch", "triton") if not find_spec(name)]:
        parser.error(f"install {', '.join(missing)}")
    print(on_gpu(options.runs, gpu.name))
    return 0


if __name__ == "__main__":
    sys.exit(main())
