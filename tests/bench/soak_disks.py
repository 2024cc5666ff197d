"""The soak's three disks, each of which fills up or loses its folder from time to time."""

import contextlib
import random
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from support.disks import Disk, mount_command

# The daemon's TMPDIR, its cache, and where the calls of nvcc and ptxas write.
DISKS = ["scratch", "cache", "output"]
# A fault lasts until this many more have been injected.
FAULT_LENGTH = 4


@dataclass
class Disks:
    """A context manager that mounts them. Clients hold copies, and only read `changes`."""

    root: Path
    # For each disk, in shared memory: how often a fault has begun or ended. It is odd during one.
    changes: Any
    remaining: dict[str, int] = field(default_factory=dict)

    def __enter__(self) -> "Disks":
        for name in DISKS:
            subprocess.run(mount_command(self.root / name, "256m"), shell=True, check=True)
            self.folder(name).mkdir()
        return self

    def __exit__(self, *_: object) -> None:
        subprocess.run(["umount", "--lazy", *(self.root / name for name in DISKS)], check=True)

    def folder(self, name: str) -> Path:
        return self.root / name / "files"

    def state(self, name: str) -> int:
        return int(self.changes[DISKS.index(name)])

    def was_faulty_since(self, name: str, state: int) -> bool:
        return state % 2 == 1 or self.state(name) != state

    def fill(self, name: str, dice: random.Random) -> None:
        """nvcc's files take a few MiB, so any of its writes may be the first to fail."""
        leave = dice.choice([0, dice.randrange(4 << 20 if name == "scratch" else 16 << 10)])
        with contextlib.suppress(OSError):
            self._begin_fault(name).fill(leave)

    def remove(self, name: str) -> None:
        self._begin_fault(name).remove_folders()

    def _begin_fault(self, name: str) -> Disk:
        self.changes[DISKS.index(name)] |= 1
        self.remaining[name] = FAULT_LENGTH
        return Disk(self.root / name)

    def mend_old_faults(self) -> None:
        for name in list(self.remaining):
            self.remaining[name] -= 1
            if self.remaining[name] == 0:
                del self.remaining[name]
                Disk(self.root / name).free()
                self.folder(name).mkdir(exist_ok=True)
                self.changes[DISKS.index(name)] += 1
