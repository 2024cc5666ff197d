"""Small file systems that a test can fill up or clear."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path


def mount_command(folder: Path, size: str = "64m") -> str:
    """A shell command that mounts one. Run it in a mount namespace of its own."""
    folder.mkdir(exist_ok=True)
    return f"mount -t tmpfs -o size={size} none {folder}"


@dataclass(frozen=True)
class Disk:
    root: Path

    @staticmethod
    def seen_by(pid: int, folder: Path) -> "Disk":
        """The one that a process has mounted at `folder`."""
        return Disk(Path(f"/proc/{pid}/root{folder}"))

    def fill(self, leave: int = 0) -> None:
        """Takes all but `leave` bytes. Raises OSError if another writer got some of them first."""
        with open(self.root / "filler", "wb") as filler:
            size = shutil.disk_usage(self.root).free - leave
            if size > 0:
                os.posix_fallocate(filler.fileno(), 0, size)

    def free(self) -> None:
        (self.root / "filler").unlink(missing_ok=True)

    def remove_folders(self) -> None:
        for folder in self.root.iterdir():
            shutil.rmtree(folder, ignore_errors=True)
