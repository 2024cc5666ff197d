"""The samples that each release left in tests/samples/release_VERSION."""

import hashlib
import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.build import ROOT

SAMPLES = ROOT / "tests/samples"
# The sources that every release's samples were compiled from.
INPUTS = SAMPLES / "inputs"


def digest_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@dataclass(frozen=True)
class Release:
    folder: Path
    # Whether this run writes the samples, with the programs of that release.
    is_new: bool = False

    def facts(self, name: str) -> list[str]:
        """The lines of NAME.txt."""
        return (self.folder / f"{name}.txt").read_text().splitlines()

    def check(self, name: str, facts: Iterable[str]) -> None:
        """Fails unless each line of NAME.txt is among `facts`. Further facts are additions."""
        current = set(facts)
        if self.is_new:
            (self.folder / f"{name}.txt").write_text("".join(f"{f}\n" for f in sorted(current)))
        released = self.facts(name)
        assert released, f"{name}.txt is empty"
        lost = [fact for fact in released if fact not in current]
        assert not lost, "\n".join(
            [f"no longer true of {self.folder.name}/{name}.txt:", *lost, "", "new since then:"]
            + sorted(current.difference(released))
        )

    def need_same_tools(self, name: str, *paths: Path) -> None:
        """Skips the test unless these are the release's files, whose digests are in its Keys."""
        facts = [f"{path.name} {digest_of(path)}" for path in paths]
        if not self.is_new and set(facts) != set(self.facts(name)):
            pytest.skip(f"needs the files that {self.folder.name}/{name}.txt lists")
        self.check(name, facts)

    def keep_folder(self, name: str, source: Path) -> None:
        """Makes a copy of `source` a sample of the new release."""
        shutil.rmtree(self.folder / name, ignore_errors=True)
        shutil.copytree(source, self.folder / name)


def releases() -> list[Release]:
    """All that have samples, or else the one that CUBIND_TEST_NEW_RELEASE asks to be written."""
    if version := os.environ.get("CUBIND_TEST_NEW_RELEASE"):
        folder = SAMPLES / f"release_{version}"
        folder.mkdir(exist_ok=True)
        return [Release(folder, is_new=True)]
    found = [Release(folder) for folder in sorted(SAMPLES.glob("release_*"))]
    assert found, f"{SAMPLES} has no release"
    return found
