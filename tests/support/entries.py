"""Edits the Entries in a cache folder, and leaves their checksums right."""

import ctypes
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from support import rpc

_KEY_END, _CHECKSUM_END = 40, 72
_LARGEST = 1 << 24


def _zstd(function: str, data: bytes, *level: int) -> bytes:
    call = getattr(ctypes.CDLL("libzstd.so.1"), function)
    call.restype = ctypes.c_size_t
    out = ctypes.create_string_buffer(_LARGEST)
    size = call(out, ctypes.c_size_t(_LARGEST), data, ctypes.c_size_t(len(data)), *level)
    assert size <= _LARGEST
    return ctypes.string_at(out, size)


def edit_entries(folder: Path, edit: Callable[[Any], object]) -> int:
    """Returns how many `edit` changed."""
    changed = 0
    for path in folder.glob("v1/*/*"):
        stored = path.read_bytes()
        record = _zstd("ZSTD_decompress", stored[_CHECKSUM_END:])
        if not record.startswith(b"E"):
            continue
        entry, before = (rpc.messages().Entry.FromString(record[1:]) for _ in range(2))
        edit(entry)
        frame = _zstd("ZSTD_compress", b"E" + entry.SerializeToString(), 1)
        path.write_bytes(stored[:_KEY_END] + hashlib.sha256(frame).digest() + frame)
        changed += entry != before
    return changed
