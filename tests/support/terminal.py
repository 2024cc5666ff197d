"""What a program shows on a terminal."""

import contextlib
import os
import pty
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal


def shown_on_terminal(
    command: Sequence[str | Path], env: Mapping[str, str], stream: Literal["stdout", "stderr"]
) -> bytes:
    """Runs the command, which must succeed, with that stream on a terminal."""
    ours, theirs = pty.openpty()
    stdout, stderr = (theirs, None) if stream == "stdout" else (None, theirs)
    shown = b""
    with subprocess.Popen(command, env=env, stdout=stdout, stderr=stderr) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):
            while piece := os.read(ours, 4096):
                shown += piece
    os.close(ours)
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, command)
    return shown
