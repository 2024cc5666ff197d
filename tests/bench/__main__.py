"""Measures cubind beside its peers, and checks every replayed image against plain NVRTC's.

Exits with 1 if an image differs or a case cannot be measured. A missed target is only reported.
"""

import argparse
import dataclasses
import json
import re
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from bench import (
    ahead_cases,
    compile_cases,
    fatbin_case,
    fleet_cases,
    hit_cases,
    scale_case,
    sweep_case,
)
from bench.chart import first_run_chart
from bench.compile_cases import Bench
from bench.recording import Recording
from bench.report import Report
from bench.timing import CORES, Skipped
from support.build import BUILD
from support.toolkits import default_toolkit

CASES: dict[str, Callable[[Bench], None]] = {
    "hits": hit_cases.repeated_hits,
    "first-hit": hit_cases.first_hits,
    "first": compile_cases.first_runs,
    "cores": compile_cases.all_cores,
    "clients": compile_cases.eight_clients,
    "ahead": ahead_cases.ahead,
    "departure": ahead_cases.departure,
    "archs": compile_cases.three_archs,
    "sweep": sweep_case.macro_sweeps,
    "memory": hit_cases.daemon_memory,
    "worker": compile_cases.worker_memory,
    "long": hit_cases.long_recording,
    "nvcc": compile_cases.nvcc,
    "fatbin": fatbin_case.first_fatbin,
    "shared": fleet_cases.four_daemons,
    "crowd": fleet_cases.fifty_daemons,
    "outage": fleet_cases.outages,
    "pool": fleet_cases.restarted_pool,
    "scale": scale_case.ten_times,
}
PARTS_OF_FIRST = {"pch": "NVRTC with -pch", "plain-path": "cubind with --no-prefix-reuse"}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def make_parser() -> argparse.ArgumentParser:
    cases = [f"  {name:12}{case.__doc__}" for name, case in CASES.items()]
    cases += [f"  {name:12}Adds {what} to `first`." for name, what in PARTS_OF_FIRST.items()]
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=__doc__,
        epilog="\n".join(["cases:", *cases]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="FILE.jsonl", help="lines as for `cubin warm`")
    add("--cases", default=",".join([*CASES, *PARTS_OF_FIRST]), help="a list (default: all)")
    add("--calls", type=Path, action="append", default=[], help="calls of nvcc, for `ahead`")
    add("--runs", type=positive, default=3, help="take medians of this many runs (default: 3)")
    add("--parallel", type=positive, default=1, help="serial replays to run side by side")
    add("--lines", type=positive, help="use only this many evenly spaced lines of each file")
    add("--out", type=Path, default=BUILD / "bench", help="the folder for Markdown, JSON and SVG")
    return parser


def describe_setting(options: argparse.Namespace) -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    parts = [f"{CORES} cores of {models[0] if models else 'an unknown CPU'}"]
    parts += [f"NVRTC {default_toolkit().version}", f"medians of {options.runs} alternated runs"]
    if options.parallel > 1:
        parts.append(f"{options.parallel} serial replays side by side")
    if options.lines:
        parts.append(f"at most {options.lines} lines of each recording")
    return "; ".join(parts) + ". A result in x is the peer's wall time divided by cubind's."


def save(report: Report, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    (out / "bench.md").write_text(report.markdown(), encoding="utf-8")
    (out / "bench.json").write_text(json.dumps(dataclasses.asdict(report), indent=1) + "\n")
    if report.first_runs:
        (out / "first-compile.svg").write_text(first_run_chart(report.first_runs), encoding="utf-8")


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    cases = options.cases.split(",")
    if unknown := set(cases) - {*CASES, *PARTS_OF_FIRST}:
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    if set(cases) & set(PARTS_OF_FIRST) and "first" not in cases:
        cases.append("first")
    recordings = []
    for path in [*options.files, *options.calls]:
        try:
            recordings.append(Recording.read(path, options.lines))
        except (OSError, ValueError) as error:
            parser.error(f"cannot use {path}: {error}")

    report = Report(describe_setting(options))
    recordings, calls = recordings[: len(options.files)], recordings[len(options.files) :]
    bench = Bench(recordings, options.runs, options.parallel, cases, report, calls, options.lines)
    for name in filter(CASES.__contains__, cases):
        began = time.monotonic()
        try:
            CASES[name](bench)
        except Skipped as reason:
            report.notes.append(f"`{name}` skipped: {reason}.")
        except Exception as error:  # The other cases' figures are still worth having.
            traceback.print_exc()
            report.failures.append(f"`{name}`: {error}")
        print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
        save(report, options.out)
    if checked := sum(recording.images_checked for recording in recordings):
        report.notes.append(f"{checked:,} results equalled plain NVRTC's in a fresh process.")
    save(report, options.out)
    print(report.markdown())
    return 1 if report.failures else 0


if __name__ == "__main__":
    sys.exit(main())
