"""Edits that only a file's ctime shows, to files whose digests cubind has remembered."""

import hashlib
import os
import time
from collections.abc import Mapping
from pathlib import Path

import pytest

from support.images import run


def settle(path: Path) -> None:
    """Waits until the file is old enough for its digest to be remembered (FileStamp::Settled)."""
    time.sleep(max(0.0, path.stat().st_ctime + 2.1 - time.time()))


def is_in_digest_memo(path: Path, env: Mapping[str, str]) -> bool:
    """Whether the table that the user's processes share holds the file's digest."""
    if run("stat", "--file-system", "--format=%T", path).strip() == "tmpfs":
        pytest.skip("needs a temporary folder on a disk, since no digest is remembered on tmpfs")
    table = Path(env["XDG_RUNTIME_DIR"], "cubind/digests-2")
    return hashlib.sha256(path.read_bytes()).digest() in table.read_bytes()


def edit_keeping_size_and_mtime(path: Path, text: str) -> None:
    before = path.stat()
    path.write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (path.stat().st_ino, path.stat().st_size) == (before.st_ino, before.st_size)
