"""Where the repository and its programs are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CUBIND_BUILD_DIR") or ROOT / "build").resolve()
# Variables that every private environment has.
SETTINGS: dict[str, str] = {}


def program(name: str) -> Path:
    path = BUILD / "bin" / name
    if not path.exists():
        raise FileNotFoundError(f"{path} is not built; run scripts/test, or set CUBIND_BUILD_DIR")
    return path


def private_environment(folder: Path) -> dict[str, str]:
    """This process's environment, with a home, a socket folder and a cache under `folder`."""
    dropped = ("CUBIND_", "XDG_", "NVRTC_", "SLURM_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    for name, part in (("HOME", "home"), ("XDG_RUNTIME_DIR", "run"), ("CUBIND_CACHE_DIR", "cache")):
        (folder / part).mkdir(mode=0o700, parents=True, exist_ok=True)
        env[name] = str(folder / part)
    return env | SETTINGS
