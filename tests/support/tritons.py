"""The Triton wheels that scripts/setup installs for the tests, and jobs that use them."""

import sys
import uuid
from pathlib import Path
from typing import Any

import pytest

from support.build import BUILD, ROOT
from support.cli import Result

VERSIONS = ("3.4", "3.6", "3.9")
NEWEST = VERSIONS[-1]
JOB = ROOT / "tests/programs/triton_job.py"


def triton_folder(version: str) -> Path:
    """What PYTHONPATH needs for `import triton`. Skips the test if it is not installed."""
    folder = BUILD / "test-toolkits" / f"triton-{version}"
    if not folder.is_dir():
        pytest.skip(f"needs Triton {version}, which scripts/test installs")
    return folder


def triton_env(parent: Path, version: str = NEWEST, **more: str) -> dict[str, str]:
    """Variables that give a job Triton, and an empty Triton folder under `parent`."""
    folder = parent / f"triton-{uuid.uuid4().hex}"
    return {"PYTHONPATH": str(triton_folder(version)), "TRITON_CACHE_DIR": str(folder), **more}


def job_with(code: str) -> list[str]:
    """A command that runs `code` with the names of triton_job.py at hand."""
    prelude = f"import sys; sys.path.append({str(JOB.parent)!r})\nfrom triton_job import *\n"
    return [sys.executable, "-c", prelude + code]


def column(result: Result, name: str) -> list[Any]:
    """One field of each kernel that a job has printed."""
    return [kernel[name] for kernel in result.json]
