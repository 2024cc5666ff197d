"""The Triton wheels that scripts/setup installs for the tests."""

from pathlib import Path

import pytest

from support.build import BUILD

VERSIONS = ("3.4", "3.6", "3.9")


def triton_folder(version: str) -> Path:
    """What PYTHONPATH needs for `import triton`. Skips the test if it is not installed."""
    folder = BUILD / "test-toolkits" / f"triton-{version}"
    if not folder.is_dir():
        pytest.skip(f"needs Triton {version}, which scripts/test installs")
    return folder
