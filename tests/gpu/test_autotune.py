"""examples/autotune.py, whole. It checks each kernel's product against NumPy's."""

import re
import sys

import pytest

from support.build import ROOT
from support.examples import run, with_package

pytestmark = pytest.mark.gpu


def test_the_autotuner_picks_the_fastest_kernel(daemon):
    pytest.importorskip("cupy")
    # The size is a multiple of no tile.
    command = [sys.executable, ROOT / "examples/autotune.py", "--size", 500]
    printed = run(*command, env=with_package(daemon.env))
    times = dict(re.findall(r"^(TILE.*DEPTH=\d+) .* ([\d.]+) ms$", printed, re.M))
    (best,) = re.findall(r"^best: (TILE.*DEPTH=\d+)", printed, re.M)
    assert len(times) >= 8 and float(times[best]) == min(map(float, times.values()))
