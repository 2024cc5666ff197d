"""NVIDIA's own reading of an image, and the programs that the tests of images need."""

import re
import shutil
import subprocess
from pathlib import Path

from support.toolkits import find_file


def nvidia_program(name: str) -> Path | None:
    found = find_file(f"bin/{name}") or shutil.which(name)
    return Path(found) if found else None


def run(*command: object, cwd: Path | None = None, env: dict[str, str] | None = None) -> str:
    """Both output streams. Fails, showing them, unless the exit code is 0."""
    done = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=300,
    )
    if done.returncode != 0:
        raise AssertionError(f"{command} exited with {done.returncode}:\n{done.stdout}")
    return done.stdout


def dumped_targets(cuobjdump: Path, fatbin: Path) -> list[str]:
    """In the order of the file, named as `cubin inspect` names them."""
    report = run(cuobjdump, "--dump-resource-usage", "--dump-ptx", fatbin)
    found = re.findall(r"Fatbin (elf|ptx) code:\n=+\narch = sm_(\w+)", report)
    return [("sm_" if kind == "elf" else "compute_") + arch for kind, arch in found]


def dumped_kernels(cuobjdump: Path, image: Path) -> list[tuple[str, int, int]]:
    """The name, registers and shared bytes of each kernel of each cubin, sorted."""
    report = run(cuobjdump, "--dump-resource-usage", image)
    found = re.findall(
        r"Function (\S+):\n\s*REG:(\d+) STACK:\S+ SHARED:(\d+).*CONSTANT\[0\]", report
    )
    return sorted((name, int(registers), int(shared)) for name, registers, shared in found)
