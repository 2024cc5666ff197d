"""Driving tests/programs/line_job.py."""

import base64
import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from support.build import ROOT
from support.toolkits import Toolkit, default_toolkit


class Job:
    """A running job, and a context manager. `launcher` is a command that runs its arguments."""

    def __init__(
        self,
        launcher: Sequence[object],
        env: Mapping[str, str],
        cwd: Path | None = None,
        toolkit: Toolkit | None = None,
        threads: int = 1,
    ) -> None:
        toolkit = toolkit or default_toolkit()
        script = [sys.executable, ROOT / "tests/programs/line_job.py"]
        command = [*launcher, *script, toolkit.library, toolkit.builtins, threads]
        self.process = subprocess.Popen(
            list(map(str, command)),
            env={**env, "PYTHONPATH": str(ROOT / "tests")},
            cwd=cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        # The time of all the calls so far.
        self.seconds = 0.0

    def ask(self, line: Mapping[str, Any]) -> bytes:
        """The image, or nothing if the source does not compile."""
        assert self.process.stdin and self.process.stdout
        print(json.dumps(line), file=self.process.stdin, flush=True)
        return self._take(self.process.stdout.readline())

    def finish(self, lines: Sequence[Mapping[str, Any]] = ()) -> list[bytes]:
        """Runs these lines with no pause between them, and ends the job."""
        output, _ = self.process.communicate("".join(json.dumps(one) + "\n" for one in lines), 3600)
        if self.process.returncode != 0:
            raise RuntimeError(f"the job exited with {self.process.returncode}")
        return [self._take(text) for text in output.splitlines()]

    def _take(self, text: str) -> bytes:
        result = json.loads(text)
        self.seconds += result["seconds"]
        return base64.b64decode(result["image"])

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_: object) -> None:
        with self.process:
            if self.process.stdin and not self.process.stdin.closed:
                self.process.stdin.close()
            try:
                self.process.wait(30)
            finally:
                self.process.kill()
