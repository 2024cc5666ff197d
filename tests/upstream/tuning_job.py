# /// script
# dependencies = ["triton==3.9.0"]
# [tool.upstream]
# engines = ["tuning", "triton"]
# quick = true
# ///
"""Runs Triton's autotuner, with a stand-in for the GPU."""

import runpy
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "programs"))
assert runpy.run_path(f"{sys.path[-1]}/tuning_job.py")["tuned"]()["outcome"] == 64
