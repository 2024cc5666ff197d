"""An autotuner's sweep over one macro, under the names and options that tuners use."""

import tempfile
from functools import partial
from pathlib import Path

from bench import ours
from bench.compile_cases import Bench
from bench.recording import Recording, ask_oracle, spread
from bench.report import Row, with_cpu
from bench.timing import CORES, BenchError, Timing, alternate, median
from support.daemon import Daemon
from support.toolkits import default_toolkit

_SOURCE = """#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
extern "C" __global__ void scan(const float* in, float* out) {
  using Scan = cub::BlockScan<float, 128>;
  __shared__ typename Scan::TempStorage storage;
  float values[MACRO];
  for (int i = 0; i < MACRO; ++i) values[i] = in[threadIdx.x * MACRO + i];
  Scan(storage).InclusiveSum(values, values);
  for (int i = 0; i < MACRO; ++i) out[threadIdx.x * MACRO + i] = values[i];
}
"""
_RARE_NAME = "ZQ_COUNT"
_SWEEPS = [_RARE_NAME, "BM", "ITEMS", f"{_RARE_NAME} -Xptxas=-v", f"{_RARE_NAME} -lineinfo"]
_VARIANTS = 60
_MOST = 1.2
# Plain NVRTC takes several times as long as the sweep itself, so it compiles one variant in three.
_CHECK_EVERY = 3


def _recording(sweep: str, most_lines: int | None) -> Recording:
    macro, *options = sweep.split()
    options += ["-arch=sm_90", *(f"-I{folder}" for folder in default_toolkit().include_folders)]
    line = {"name": "scan.cu", "source": _SOURCE.replace("MACRO", macro)}
    values = spread(_VARIANTS, most_lines)
    return Recording(sweep, [line | {"options": [f"-D{macro}={n + 1}", *options]} for n in values])


def _first_run(recording: Recording, sample: Recording, *flags: str) -> Timing:
    with Daemon(*flags) as daemon:
        out = Path(tempfile.mkdtemp(dir=daemon.folder))
        timing = ours.warm(daemon, recording.lines, "--jobs", CORES, "--out", out)
        for index, expected in enumerate(sample.images):
            image = out / f"{index * _CHECK_EVERY + 1}.cubin"
            if image.read_bytes() != expected:
                raise BenchError(f"{recording.name}: {image.name} is not plain NVRTC's image")
        sample.images_checked += len(sample.images)
        return timing


def macro_sweeps(bench: Bench) -> None:
    """Sixty CUB variants on all cores, with short macro names, -Xptxas=-v and -lineinfo."""
    recordings = [_recording(sweep, bench.most_lines) for sweep in _SWEEPS]
    samples = [Recording(one.name, one.lines[::_CHECK_EVERY]) for one in recordings]
    ask_oracle(samples)
    jobs = {r.name: partial(_first_run, r, s) for r, s in zip(recordings, samples, strict=True)}
    jobs[f"{_RARE_NAME} with --no-prefix-reuse"] = partial(jobs[_RARE_NAME], "--no-prefix-reuse")
    times = {name: median(runs) for name, runs in alternate(jobs, bench.runs).items()}
    rare = times.pop(_RARE_NAME)
    for name, timing in times.items():
        ratio = timing.wall / rare.wall
        bench.report.rows.append(
            Row(
                f"{len(recordings[0].lines)} variants of {name}, against {_RARE_NAME}",
                with_cpu(timing),
                with_cpu(rare),
                f"{ratio:.2f} times as long",
                ratio,
                f"at most {_MOST}" if name in _SWEEPS else "",
                ratio <= _MOST if name in _SWEEPS else None,
            )
        )
    checked = sum(sample.images_checked for sample in samples)
    bench.report.notes.append(f"{checked:,} images of the sweeps equalled plain NVRTC's.")
