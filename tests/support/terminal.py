"""What a program shows on a terminal."""

import contextlib
import fcntl
import os
import pty
import struct
import subprocess
import termios
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal


def shown_on_terminal(
    command: Sequence[str | Path],
    env: Mapping[str, str],
    stream: Literal["stdout", "stderr"],
    *,
    cwd: Path | None = None,
    columns: int = 0,
    expect: int = 0,
) -> bytes:
    """Runs the command, whose exit code must be `expect`, with stdin and `stream` on a terminal."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 0, columns, 0, 0))
    stdout, stderr = (theirs, None) if stream == "stdout" else (None, theirs)
    shown = b""
    with subprocess.Popen(
        command, env=env, cwd=cwd, stdin=theirs, stdout=stdout, stderr=stderr
    ) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):
            while piece := os.read(ours, 4096):
                shown += piece
    os.close(ours)
    if process.returncode != expect:
        raise subprocess.CalledProcessError(process.returncode, command)
    return shown
