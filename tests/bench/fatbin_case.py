"""A first fatbin for three archs, beside nvcc's."""

import os
import tempfile
from functools import partial
from pathlib import Path

from bench.compile_cases import Bench
from bench.timing import (
    CORES,
    BenchError,
    Skipped,
    Timing,
    alternate,
    median,
    run_timed,
    tree_cpu,
)
from support.build import ROOT, program
from support.daemon import Daemon
from support.images import nvidia_program

ARCHS = (80, 90, 120)
SOURCES = {
    "saxpy": (ROOT / "kernels/saxpy.cu").read_text(),
    "half_axpy": (ROOT / "kernels/half_axpy.cu").read_text()
    + "template __global__ void kernels::half_axpy<__half, 4>(__half, const __half*, __half*,"
    " long long);\n",
    "CUB block sort": """
        #include <cub/block/block_radix_sort.cuh>
        extern "C" __global__ void sort(int (*rows)[8]) {
          using Sort = cub::BlockRadixSort<int, 128, 8>;
          __shared__ Sort::TempStorage storage;
          Sort(storage).Sort(rows[threadIdx.x]);
        }""",
}


def _checked(command: list[object], env: dict[str, str]) -> Timing:
    timing, code, output = run_timed(command, env)
    if code != 0:
        raise BenchError(f"{command[0]} exited with {code}:\n{output[-2000:]}")
    return timing


def _with_cubind(source: Path) -> Timing:
    with Daemon("--workers", CORES) as daemon:
        archs = ",".join(map(str, ARCHS))
        command = [program("cubin"), "compile", source, "--arch", archs, "-o", os.devnull]
        before = tree_cpu(daemon.pid)
        timing = _checked(command, daemon.env)
        if (compiles := daemon.stats()["compiles"]) != len(ARCHS):
            raise BenchError(f"{compiles} compiles for {len(ARCHS)} archs")
        return Timing(timing.wall, timing.cpu + tree_cpu(daemon.pid) - before)


def _with_nvcc(nvcc: Path, source: Path) -> Timing:
    codes = [f"-gencode=arch=compute_{arch},code=sm_{arch}" for arch in ARCHS]
    codes.append(f"-gencode=arch=compute_{ARCHS[-1]},code=compute_{ARCHS[-1]}")
    out = source.with_suffix(".fatbin")
    return _checked(
        [nvcc, "-fatbin", "--threads", CORES, *codes, source, "-o", out], {**os.environ}
    )


def first_fatbin(bench: Bench) -> None:
    """SASS for three archs and PTX for one, from an empty cache, against nvcc --threads."""
    nvcc = nvidia_program("nvcc")
    if nvcc is None:
        raise Skipped("there is no nvcc here")
    for name, text in SOURCES.items():
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "k.cu")
            source.write_text(text)
            jobs = {
                "cubind": partial(_with_cubind, source),
                "nvcc": partial(_with_nvcc, nvcc, source),
            }
            took = {who: median(runs) for who, runs in alternate(jobs, bench.runs).items()}
        case = f"{name}: first three-arch fatbin, against `nvcc -fatbin --threads {CORES}`"
        bench.report.compare(case, took["cubind"], took["nvcc"], 1)
