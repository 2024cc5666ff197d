"""Launching from Python against the stand-in driver, in a process of its own."""

import json
import os
import pickle
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from support.build import ROOT
from support.examples import run, with_package


@dataclass(frozen=True)
class Launcher:
    result: object
    name: str
    sizes: Sequence[int]
    """The parameters' sizes, which the driver cannot read from the image."""
    reported: bool = True

    def run(self, calls: Iterable[str]) -> list[Any]:
        """Evaluates each call, in which the kernel is `k` and the other names are those of
        programs/stand_in_launches.py. Gives the driver's calls, or else the value or the error."""
        with tempfile.NamedTemporaryFile() as job:
            pickle.dump((self.result, self.name, self.sizes, self.reported, list(calls)), job)
            job.flush()
            env = with_package({**os.environ, "PYTHONPATH": str(ROOT / "tests")})
            program = ROOT / "tests/programs/stand_in_launches.py"
            printed = run(sys.executable, program, job.name, env=env)
        return [json.loads(line) for line in printed.splitlines()]

    def assert_refuses(self, cases: Mapping[str, str]) -> None:
        """Each call must raise an error that has the given words."""
        outcomes = zip(cases, self.run(cases), strict=True)
        wrong = {call: got for call, got in outcomes if cases[call] not in got}
        assert not wrong, wrong
