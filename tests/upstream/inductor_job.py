# /// script
# dependencies = ["torch==2.16.0", "numpy", "setuptools"]
# [tool.upstream]
# engines = ["inductor"]
# ///
"""The kernel that `cubin doctor` compiles."""

import runpy
from pathlib import Path

runpy.run_path(str(Path(__file__).parents[2] / "frameworks/probes/torch_for_inductor.py"))
