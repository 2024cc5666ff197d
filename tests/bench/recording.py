"""The requests to be measured, and the images that they must give."""

import json
import os
import re
import secrets
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.timing import CORES, BenchError
from support import oracle

Line = dict[str, Any]


def write_lines(path: Path, lines: Iterable[Line]) -> Path:
    with path.open("w") as file:
        file.writelines(json.dumps(line) + "\n" for line in lines)
    return path


def prepared_again(line: Line) -> Line:
    """The line as the next run of its program would send it: from a new temporary folder."""
    folder, name = os.path.split(line.get("name") or "")
    if not os.path.basename(folder).startswith("tmp"):
        return line
    return line | {"name": f"{tempfile.gettempdir()}/tmp{secrets.token_hex(4)}/{name}"}


def retargeted(line: Line, number: int) -> Line:
    options = [re.sub(r"\b(sm|compute)_\w+$", rf"\1_{number}", o) for o in line.get("options", ())]
    return line | {"options": options}


@dataclass(eq=False)
class Recording:
    name: str
    lines: list[Line]
    # Plain NVRTC's image for each line, or None where it fails.
    images: list[bytes | None] = field(default_factory=list)
    images_checked: int = 0

    @classmethod
    def read(cls, path: Path, most_lines: int | None) -> "Recording":
        """With `most_lines`, an evenly spaced sample."""
        texts = [text for text in path.read_text(encoding="utf-8-sig").split("\n") if text.strip()]
        if not texts:
            raise ValueError("it has no lines")
        return cls(path.stem, [json.loads(texts[i]) for i in spread(len(texts), most_lines)])

    def without_failures(self) -> "Recording":
        lines = [line for line, image in zip(self.lines, self.images) if image is not None]
        return Recording(self.name, lines, [one for one in self.images if one is not None])

    def distinct_requests(self) -> int:
        def identity(line: Line) -> str:
            parts = [line.get(key) or None for key in ("options", "headers", "name_expressions")]
            name = os.path.basename(line.get("name") or "default_program")
            return json.dumps([name, line["source"], parts])

        return len(set(map(identity, self.lines)))

    def check(self, out: Path) -> None:
        """Compares what `cubin warm --out` wrote with the oracle's images."""
        for number, expected in enumerate(self.images, 1):
            written = next((path.read_bytes() for path in out.glob(f"{number}.*")), None)
            if written != expected:
                raise BenchError(f"{self.name}, line {number}: the image is not plain NVRTC's")
        self.images_checked += len(self.images)


def spread(total: int, wanted: int | None) -> list[int]:
    """At most `wanted` evenly spaced indices."""
    count = min(total, wanted or total)
    return [(2 * i + 1) * total // (2 * count) for i in range(count)]


def ask_oracle(recordings: Sequence[Recording]) -> None:
    with ThreadPoolExecutor(CORES) as pool:
        asked = [(r, pool.map(oracle.compile_line, r.lines)) for r in recordings if not r.images]
        for recording, results in asked:
            recording.images = [result.image if result.ok else None for result in results]
