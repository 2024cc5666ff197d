"""A header that is edited through a mapping, which need not change its times."""

import mmap
import subprocess

import pytest

from support import sources
from support.disks import mount_command
from support.edits import settle
from support.nvcc import write
from support.processes import mounted


def overlay_command(folder):
    layers = {name: folder.with_name(name) for name in ("lowerdir", "upperdir", "workdir")}
    for made in (folder, *layers.values()):
        made.mkdir()
    options = ",".join(f"{name}={path}" for name, path in layers.items())
    return f"mount -t overlay -o {options} none {folder}"


@pytest.mark.parametrize(
    "mount",
    [lambda at: f"mkdir -p {at}", mount_command, overlay_command],
    ids=["the tests' own disk", "tmpfs", "overlay"],
)
def test_each_edit_gives_the_new_kernel(cubin, tmp_path, mount):
    command = [*mounted(mount(tmp_path / "include")), "sh", "-c", "echo; read _"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        folder = tmp_path / "seen"
        folder.symlink_to(f"/proc/{holder.pid}/root{tmp_path}/include")
        write(tmp_path, {"k.cu": sources.USES_HEADER, "seen/value.h": "#define VALUE 70000\n"})
        with open(folder / "value.h", "r+b") as file, mmap.mmap(file.fileno(), 0) as view:
            for value in (70001, 70002):
                view[-6:-1] = b"%d" % value
                if value == 70001:
                    settle(folder / "value.h")
                cubin("compile", "k.cu", "--arch", "compute_90", "-I", folder, "-o", "k.ptx")
                assert str(value) in (tmp_path / "k.ptx").read_text()
