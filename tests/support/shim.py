"""Running programs with and without `cubin run`."""

import json
import subprocess
import sys
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support.build import ROOT
from support.cli import Cubin, Result
from support.toolkits import Toolkit, default_toolkit

PROGRAMS = ROOT / "tests" / "programs"

_PRELUDE = """\
import ctypes, os, sys
sys.path.insert(0, {tests!r})
from support.nvrtc import Nvrtc
nvrtc = Nvrtc({library!r}, {builtins!r})
def build(source, *options):
    options = [option.encode() for option in options or ["-arch=sm_80"]]
    return nvrtc.compile(source.encode(), b"k.cu", options, {{}}, [])
"""


def script(body: str, toolkit: Toolkit | None = None) -> list[str]:
    """A Python command in which `build(source, *options)` calls NVRTC through ctypes."""
    toolkit = toolkit or default_toolkit()
    prelude = _PRELUDE.format(
        tests=str(ROOT / "tests"), library=str(toolkit.library), builtins=str(toolkit.builtins)
    )
    return [sys.executable, "-S", "-u", "-c", prelude + textwrap.dedent(body)]


@dataclass(frozen=True)
class Run:
    stdout: str
    # The lines of stderr that the shim wrote.
    warnings: list[str]
    report: Any
    stderr: str

    @property
    def counts(self) -> tuple[int, int, int]:
        return self.report["hits"], self.report["compiled"], self.report["in_process"]


def read_run(result: Result, report: Path) -> Run:
    lines = result.stderr.splitlines()[:-1]  # The last is `cubin run`'s own.
    warnings = [line for line in lines if line.startswith("cubind: ")]
    return Run(result.stdout, warnings, json.loads(report.read_text()), result.stderr)


def run(cubin: Cubin, command: Sequence[object], *flags: object, **how: Any) -> Run:
    """The command under `cubin run`. Its stderr is printed, for a test that fails."""
    assert cubin.cwd is not None
    report = cubin.cwd / "report.json"
    result = cubin("run", "--report", report, *flags, "--", *command, **how)
    print(result.stderr)
    return read_run(result, report)


def run_plain(
    cubin: Cubin, command: Sequence[object], env: Mapping[str, str | Path] | None = None
) -> str:
    """The command's stdout without cubind, in the same folder and environment."""
    done = subprocess.run(
        [str(word) for word in command],
        env={**cubin.env, **(env or {})},
        cwd=cubin.cwd,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        timeout=300,
    )
    return done.stdout


def build_c(output: Path, source: str | Path, *flags: object) -> Path:
    """Compiles a file of tests/programs."""
    subprocess.run(["cc", "-o", output, PROGRAMS / source, *map(str, flags)], check=True)
    return output
