"""Copies of a real toolkit that a test may change."""

import shutil
from pathlib import Path

from support.toolkits import Toolkit


def copy_nvrtc(toolkit: Toolkit, root: Path) -> Path:
    """Makes `root` a toolkit that has NVRTC and nothing else."""
    (root / "lib").mkdir(parents=True, exist_ok=True)
    for library in (toolkit.library, toolkit.builtins):
        shutil.copy(library, root / "lib")
    return root
