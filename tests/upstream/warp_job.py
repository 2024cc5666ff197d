# /// script
# dependencies = ["warp-lang==1.20.1"]
# [tool.upstream]
# engines = ["warp"]
# ///
"""The kernel that `cubin doctor` compiles."""

import runpy
from pathlib import Path

runpy.run_path(str(Path(__file__).parents[2] / "frameworks/probes/warp_for_warp.py"))
