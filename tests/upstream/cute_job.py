# /// script
# dependencies = ["nvidia-cutlass-dsl==4.9.1"]
# [tool.upstream]
# engines = ["cute"]
# ///
"""The kernel that `cubin doctor` compiles."""

import runpy
from pathlib import Path

runpy.run_path(str(Path(__file__).parents[2] / "frameworks/probes/cutlass_for_cute.py"))
