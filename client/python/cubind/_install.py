"""Finds the native libraries and programs, and defines the console scripts that start them."""

from __future__ import annotations

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from cubind._errors import UnavailableError


def native_file(name: str) -> Path:
    """A file such as `bin/cubin`: the wheel's own or, in a checkout, the build folder's."""
    package = Path(__file__).resolve().parent
    root = package
    if not (package / "lib").is_dir():
        root = Path(os.environ.get("CUBIND_BUILD_DIR") or package / "../../../build").resolve()
    if not (root / name).is_file():
        raise UnavailableError(
            f"there is no {root / name}; install cubind's wheel, or build the checkout and set "
            "CUBIND_BUILD_DIR to the build folder"
        )
    return root / name


def _become(program: str) -> NoReturn:
    # Python ignores these signals, and commands started by `cubin run` would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        path = native_file(f"bin/{program}")
        os.execv(path, [str(path), *sys.argv[1:]])
    except (UnavailableError, OSError) as error:
        print(f"{program}: cannot start: {error}", file=sys.stderr)
        sys.exit(3)


def run_cubin() -> NoReturn:
    _become("cubin")


def run_cubind() -> NoReturn:
    _become("cubind")
