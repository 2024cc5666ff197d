"""Writing and reading the inputs of `cubin warm`."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any


def line(source: str, *options: str, arch: str = "sm_90", **fields: Any) -> dict[str, Any]:
    return {"source": source, "options": [f"-arch={arch}", *options], **fields}


def write(path: Path, lines: Iterable[dict[str, Any] | str]) -> Path:
    """A string is written as it is."""
    texts = (one if isinstance(one, str) else json.dumps(one, ensure_ascii=False) for one in lines)
    path.write_text("".join(f"{text}\n" for text in texts), encoding="utf-8")
    return path


def read(path: Path) -> list[Any]:
    return [json.loads(text) for text in path.read_bytes().splitlines()]


def counts(report: Any) -> tuple[int, int, int]:
    """Compiled, hits and failed, from what `cubin warm --json` prints."""
    return report["compiled"], report["hits"], report["failed"]


def files_in(folder: Path) -> dict[str, bytes]:
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}
