# /// script
# dependencies = [
#   "jax==0.12.2; python_version >= '3.12'",
#   "jax==0.10.2; python_version < '3.12'",
# ]
# [tool.upstream]
# engines = ["jax"]
# ///
"""The kernel that `cubin doctor` compiles."""

import runpy
from pathlib import Path

runpy.run_path(str(Path(__file__).parents[2] / "frameworks/probes/jax_for_jax.py"))
