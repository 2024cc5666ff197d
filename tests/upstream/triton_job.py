# /// script
# dependencies = ["triton==3.9.0"]
# [tool.upstream]
# engines = ["triton"]
# quick = true
# ///
"""The kernel that `cubin doctor` compiles."""

import runpy
from pathlib import Path

runpy.run_path(str(Path(__file__).parents[2] / "frameworks/probes/triton_for_triton.py"))
