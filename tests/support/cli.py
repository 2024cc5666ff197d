"""Running `cubin`."""

import json
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support.build import program


@dataclass(frozen=True)
class Result:
    returncode: int
    stdout: str
    stderr: str

    @property
    def json(self) -> Any:
        return json.loads(self.stdout)


@dataclass(frozen=True)
class Cubin:
    """Call it with `cubin`'s arguments. `env` adds variables, and removes those set to None."""

    env: Mapping[str, str]
    cwd: Path | None = None

    def start(
        self,
        *args: object,
        env: Mapping[str, str | None] | None = None,
        cwd: Path | None = None,
    ) -> "subprocess.Popen[str]":
        merged = {**self.env, **(env or {})}
        return subprocess.Popen(
            [program("cubin"), *(a if isinstance(a, bytes) else str(a) for a in args)],
            env={name: os.fspath(value) for name, value in merged.items() if value is not None},
            cwd=cwd or self.cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="surrogateescape",
        )

    def __call__(
        self,
        *args: object,
        expect: int | None = 0,
        env: Mapping[str, str | None] | None = None,
        cwd: Path | None = None,
        input: str | None = None,
        timeout: float = 120,
    ) -> Result:
        """Fails unless the exit code is `expect`. None accepts any."""
        return finish(self.start(*args, env=env, cwd=cwd), expect, input, timeout)

    def json(self, command: str, *args: object, **how: Any) -> Any:
        return self(command, "--json", *args, **how).json


def finish(
    process: "subprocess.Popen[str]",
    expect: int | None = 0,
    input: str | None = None,
    timeout: float = 120,
) -> Result:
    """Waits for what `Cubin.start` returned."""
    with process:
        try:
            stdout, stderr = process.communicate(input, timeout)
        finally:
            process.kill()
    if expect is not None and process.returncode != expect:
        raise AssertionError(
            f"{process.args!r} exited with {process.returncode}, not {expect}:\n{stdout}{stderr}"
        )
    return Result(process.returncode, stdout, stderr)
