"""Copies of a real toolkit that a test may change."""

import shutil
from pathlib import Path

from support.toolkits import Toolkit, toolkit_at


def copy_nvrtc(toolkit: Toolkit, root: Path) -> Path:
    """Makes `root` a toolkit that has NVRTC and nothing else."""
    (root / "lib").mkdir(parents=True, exist_ok=True)
    for library in (toolkit.library, toolkit.builtins):
        shutil.copy(library, root / "lib")
    return root


def other_nvrtc(toolkit: Toolkit, root: Path, added_bytes: int = 1) -> Toolkit:
    """A copy that compiles alike, but that cubind takes for another toolkit."""
    copy = toolkit_at(_with_soname(copy_nvrtc(toolkit, root), toolkit))
    assert copy is not None
    with copy.library.open("ab") as library:
        library.write(bytes(added_bytes))
    return copy


def _with_soname(root: Path, toolkit: Toolkit) -> Path:
    soname = root / "lib" / f"libnvrtc.so.{toolkit.version.partition('.')[0]}"
    if not soname.exists():
        soname.symlink_to(toolkit.library.name)
    return root
