"""The NVRTC installs that the tests use, found without the daemon's help."""

import os
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from support.build import BUILD

_LIBRARY_FOLDERS = ("lib64", "lib", "targets/*/lib", "nvidia/cu[0-9]*/lib", "nvidia/cuda_nvrtc/lib")


@dataclass(frozen=True)
class Toolkit:
    root: Path  # What `cubind --toolkit` takes.
    version: str  # Such as "13.0".
    library: Path
    builtins: Path
    include_folders: tuple[Path, ...]

    def at_least(self, major: int, minor: int) -> bool:
        return tuple(map(int, self.version.split("."))) >= (major, minor)


def _include_folders(lib: Path) -> tuple[Path, ...]:
    if lib.parent.name == "cuda_nvrtc":
        wheels = ("cuda_runtime", "cuda_cccl", "cuda_nvcc")
        roots = [lib.parents[1] / wheel / "include" for wheel in wheels]
    else:
        roots = [root for root in [lib.parent / "include"] if (root / "cuda_fp16.h").exists()]
    return tuple(f.resolve() for root in roots for f in (root, root / "cccl") if f.is_dir())


def toolkit_at(root: Path) -> Toolkit | None:
    for pattern in _LIBRARY_FOLDERS:
        for link in root.glob(f"{pattern}/libnvrtc.so.[0-9][0-9]"):
            library = link.resolve()
            for builtins in sorted(library.parent.glob("libnvrtc-builtins.so.*.*")):
                version = re.findall(r"\.so\.(\d+\.\d+)", builtins.name)[0]
                return Toolkit(root, version, library, builtins, _include_folders(library.parent))
    return None


@cache
def default_toolkit() -> Toolkit:
    places = [os.getenv("CUDA_HOME"), os.getenv("CUDA_PATH"), "/usr/local/cuda", f"{BUILD}/cuda"]
    for place in filter(None, places):
        if toolkit := toolkit_at(Path(place)):
            return toolkit
    raise FileNotFoundError("no NVRTC was found; run scripts/setup, or set CUDA_HOME")


def extra_folders() -> list[Path]:
    """CUBIND_TEST_TOOLKITS, or else the wheels that scripts/test installed."""
    if listed := os.environ.get("CUBIND_TEST_TOOLKITS"):
        return [Path(folder) for folder in listed.split(":") if folder]
    return sorted(BUILD.glob("test-toolkits/*"))


@cache
def extra_toolkits() -> dict[str, Toolkit]:
    """By version."""
    return {toolkit.version: toolkit for toolkit in map(toolkit_at, extra_folders()) if toolkit}


def find_file(pattern: str) -> Path | None:
    """A file such as `bin/cuobjdump` or `lib/libnvfatbin.so.13`, in any toolkit."""
    for root in (default_toolkit().root, *extra_folders()):
        for prefix in ("", "nvidia/*/"):
            for path in root.glob(prefix + pattern):
                return path
    return None
