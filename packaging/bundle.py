"""Makes an install of cubind need nothing of the system but its C and C++ runtime.

Copies every other shared library into lib/cubind, and its licence into share/licenses. Each copy
gets a name of its own: a process loads one library for each name, so a program that uses cubind
would otherwise be given cubind's OpenSSL or Protobuf, or cubind be given the program's.
"""

from __future__ import annotations

import argparse
import os
import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path

from licences import copy_licences

GLIBC = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|util|anl))\.so")
CXX_RUNTIME = re.compile(r"lib(stdc\+\+|gcc_s)\.so")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def libraries_of(built: Path) -> dict[str, Path]:
    """What a file in the build folder loads, directly or not, by the name that it is asked for."""
    found = {}
    for name, path in re.findall(
        r"^\t(\S+) => (.+?)(?: \(0x\w+\))?$", output_of("ldd", built), re.M
    ):
        if path == "not found":
            sys.exit(f"{built} needs {name}, which was not found")
        found[name] = Path(path).resolve()
    return found


def is_carried(name: str, path: Path) -> bool:
    if CXX_RUNTIME.match(name):
        # That of a compiler outside the system, such as conda's, is newer than the system's.
        return not str(path).startswith(("/usr/lib", "/lib"))
    return not GLIBC.match(os.path.basename(name)) and not name.startswith("libcubind")


def without_conda_prefix(library: Path) -> bytes:
    """conda writes its folder into libraries. OpenSSL would trust certificates and load modules
    from there, whoever owns that path on the user's machine."""
    content, prefix = library.read_bytes(), library.parents[1]
    if not (prefix / "conda-meta").is_dir():
        return content
    return content.replace(bytes(prefix), b"/dev/null".ljust(len(bytes(prefix)), b"/"))


def weaken_unique_symbols(file: Path) -> None:
    """Does what -fno-gnu-unique would have done. The loader shares a unique symbol among all the
    libraries in a process, even private ones, and two copies of Protobuf then hang or abort."""
    dynamic_symbols, symbol_size, unique, weak = 11, 24, 10, 2
    elf = bytearray(file.read_bytes())
    sections, section_size, section_count = struct.unpack_from("<Q10xHH", elf, 0x28)
    for index in range(section_count):
        kind, start, size = struct.unpack_from("<4xI16xQQ", elf, sections + index * section_size)
        if kind == dynamic_symbols:
            for info in range(start + 4, start + size, symbol_size):
                if elf[info] >> 4 == unique:
                    elf[info] = weak << 4 | elf[info] & 0xF
    file.write_bytes(elf)


def relink(file: Path, names: dict[str, str], search: list[Path]) -> None:
    weaken_unique_symbols(file)
    needed = output_of("patchelf", "--print-needed", file).split()
    renames = [
        word for old in needed if old in names for word in ("--replace-needed", old, names[old])
    ]
    if renames:
        output_of("patchelf", *renames, file)
    # RPATH, unlike RUNPATH, comes before LD_LIBRARY_PATH.
    folders = ":".join(f"$ORIGIN/{os.path.relpath(folder, file.parent)}" for folder in search)
    output_of("patchelf", "--force-rpath", "--set-rpath", folders, file)


def bundle(prefix: Path, built: list[Path], compiled_in: list[Path], opened: list[Path]) -> None:
    installed = [prefix / file.parent.name / file.name for file in built]
    libraries = {
        name: path
        for file in [*opened, *built]
        for name, path in libraries_of(file).items()
        if is_carried(name, path)
    }
    for file in opened:
        libraries[output_of("patchelf", "--print-soname", file).strip()] = file.resolve()
    names = {name: name.replace(".so", "-cubind.so", 1) for name in libraries}
    private = prefix / "lib/cubind"
    private.mkdir(exist_ok=True)
    for name, path in libraries.items():
        copy = private / names[name]
        copy.write_bytes(without_conda_prefix(path))
        copy.chmod(0o755)
        # conda-forge's libstdc++ carries 20 MB of debug information.
        output_of("strip", "--strip-debug", copy)
        output_of("patchelf", "--set-soname", copy.name, copy)
        relink(copy, names, [private])
    for file in installed:
        relink(file, names, [prefix / "lib", private])
    copy_licences([*libraries.values(), *compiled_in], prefix / "share/licenses/cubind")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path)
    parser.add_argument(
        "--built",
        type=Path,
        nargs="+",
        required=True,
        help="the installed programs and libraries, in the build folder",
    )
    parser.add_argument(
        "--compiled-in", type=Path, nargs="*", default=[], help="a file of each header-only library"
    )
    parser.add_argument(
        "--opened", type=Path, nargs="*", default=[], help="libraries that are opened, not linked"
    )
    arguments = parser.parse_args()
    if not shutil.which("patchelf"):
        sys.exit("bundling cubind's libraries needs patchelf; scripts/setup installs it")
    bundle(arguments.prefix, arguments.built, arguments.compiled_in, arguments.opened)


if __name__ == "__main__":
    main()
