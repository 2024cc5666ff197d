"""Acting as a second Unix user, which only root can."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

from support.build import program

NOBODY = 65534


@contextlib.contextmanager
def open_folder() -> Iterator[Path]:
    """A temporary folder of root's that every user can enter. Skips the test unless run by root."""
    if os.geteuid() != 0:
        pytest.skip("needs root, to be another user")
    folder = Path(tempfile.mkdtemp(prefix="cubind-"))
    folder.chmod(0o755)
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


def readable_by_nobody(folder: Path) -> set[str]:
    """The files below `folder` that the user nobody can read, as the kernel judges it."""
    files = [str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()]
    script = 'for file; do if test -r "$file"; then echo "$file"; fi; done'
    done = subprocess.run(
        ["sh", "-c", script, "sh", *files],
        cwd=folder,
        user=NOBODY,
        group=NOBODY,
        extra_groups=[],
        capture_output=True,
        text=True,
        check=True,
    )
    return set(done.stdout.split())


def cubin_of_nobody(folder: Path) -> list[str]:
    """The command `cubin` of the user nobody, whose home and programs are put into `folder`."""
    (folder / "bin").mkdir()
    for name in ("cubin", "cubind", "cubind-worker"):
        shutil.copy(program(name), folder / "bin")
    home = folder / "home"
    home.mkdir()
    os.chown(home, NOBODY, NOBODY)
    user = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    return [*user, "env", f"HOME={home}", f"XDG_RUNTIME_DIR={home}", str(folder / "bin/cubin")]
