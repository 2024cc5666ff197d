"""Finds the licences of files that conda or dpkg installed."""

from __future__ import annotations

import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

# A package's name, and a file or a folder of its licences.
Licence = tuple[str, Path]


def _ask(*command: str) -> list[str]:
    if not shutil.which(command[0]):
        return []
    return subprocess.run(command, capture_output=True, text=True).stdout.splitlines()


@lru_cache
def _conda_owners(root: Path) -> dict[Path, Licence]:
    owners = {}
    for path in root.glob("conda-meta/*.json"):
        record = json.loads(path.read_text())
        # GCC's runtime libraries install theirs, and other packages keep them in conda's cache.
        installed = (root / f for f in record["files"] if f.startswith("share/licenses/"))
        licence = (record["name"], next(installed, Path(record["link"]["source"], "info/licenses")))
        owners.update({root / file: licence for file in record["files"]})
    return owners


def _from_conda(files: list[Path]) -> Iterator[tuple[Path, Licence]]:
    for file in files:
        for root in file.parents:
            if (root / "conda-meta").is_dir() and file in _conda_owners(root):
                yield file, _conda_owners(root)[file]


def _from_dpkg(files: list[Path]) -> Iterator[tuple[Path, Licence]]:
    # dpkg knows some files only by their names from before /lib became a link to /usr/lib.
    spellings = {
        name: file for file in files for name in (str(file), str(file).removeprefix("/usr"))
    }
    for line in _ask("dpkg-query", "--search", *spellings):
        owner, _, name = line.partition(": ")
        package = owner.partition(":")[0]
        notice = Path("/usr/share/doc", package, "copyright")
        if name in spellings and notice.exists():
            yield spellings[name], (package, notice)
            for text in re.findall(
                r"/usr/share/common-licenses/[\w.-]*\w", notice.read_text(errors="replace")
            ):
                yield spellings[name], ("common-licenses", Path(text))


def copy_licences(files: list[Path], folder: Path) -> None:
    covered = set()
    for file, (package, licence) in (*_from_conda(files), *_from_dpkg(files)):
        if licence.is_dir():
            shutil.copytree(licence, folder / package, dirs_exist_ok=True)
        elif licence.exists():
            (folder / package).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(licence, folder / package / licence.name)
        else:
            continue
        covered.add(file)
    for file in sorted(set(files) - covered):
        print(
            f"warning: found no licence for {file}; add it before you distribute this",
            file=sys.stderr,
        )
