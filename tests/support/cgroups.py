"""Mock cgroups, in a mount namespace."""

from pathlib import Path

import pytest

from support.processes import mounted


def with_cgroup_files(folder: Path, files: dict[str, object]) -> list[str]:
    """A prefix under which /sys/fs/cgroup is `folder`, with these files. They limit nothing."""
    for name, value in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{value}\n")
    line = ":memory:" if any(name.startswith("memory/") for name in files) else "0::"
    if line not in Path("/proc/self/cgroup").read_text():
        pytest.skip("needs a machine with that version of cgroups")
    return mounted(f"mount --bind {folder} /sys/fs/cgroup")
