"""Input past each of the daemon's default limits, with the flag that a refusal must name."""

import resource
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from support import rpc
from support.build import program
from support.daemon import Daemon
from support.processes import read_proc

MIB = 1 << 20


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def field(name: str, content: bytes, message: str = "Request") -> bytes:
    """One field on the wire. Millions are quicker to make this way than through a message."""
    number = getattr(rpc.messages(), message).DESCRIPTOR.fields_by_name[name].number
    return b"".join([_varint(number << 3 | 2), _varint(len(content)), content])


def _header(size: int) -> bytes:
    return field("headers", field("content", bytes(size), "Header"))


def _linked_sources() -> bytes:
    request = rpc.request("", link=[{"name": f"{n}.cu", "source": b" "} for n in range(4000)])
    return bytes(request.SerializeToString()) + _header(MIB)


MESSAGES: dict[str, tuple[str, Callable[[], bytes]]] = {
    "source": ("--max-file-size", lambda: field("source", bytes(16 * MIB + 1))),
    "one header": ("--max-file-size", lambda: _header(16 * MIB + 1)),
    "all headers": ("--max-headers-size", lambda: _header(16 * MIB) * 16 + _header(1)),
    "whole message": (
        "--max-headers-size",
        lambda: field("link", field("object", bytes(41 * MIB), "LinkInput")) * 8,
    ),
    "copies for links": ("--max-headers-size", _linked_sources),
    "text of options": ("--max-file-size", lambda: field("options", b"-Dx" * MIB) * 6),
    "headers": ("--max-headers", lambda: field("headers", b"") * 20_001),
    "options": ("--max-options", lambda: field("options", b"-w") * 4097),
    "names": ("--max-name-expressions", lambda: field("name_expressions", b"f") * 65_537),
    "targets": ("--max-targets", lambda: field("targets", b"") * 33),
    "ten million headers": ("--max-headers", lambda: field("headers", b"") * 10_000_000),
    "ten million options": ("--max-options", lambda: field("options", b"") * 10_000_000),
    "ten million targets": ("--max-targets", lambda: field("targets", b"") * 10_000_000),
    "two million archs": (
        "--max-targets",
        lambda: field("targets", field("arch", b"sm_90," * 2_000_000, "Target")),
    ),
    "unknown fields": ("--max-headers", lambda: b"\xf8\x7f\x00" * 10_000_000),
}

COMMANDS = {
    "4 GiB source": ("--max-file-size", ["huge"]),
    "endless source": ("--max-file-size", ["/dev/zero"]),
    "4 GiB header": ("--max-file-size", ["includer.cu"]),
    "4 GiB object": ("--max-headers-size", ["empty.cu", "--link", "huge"]),
}


def send(daemon: Daemon, message: bytes) -> Any:
    """The unary Compile, on a connection of its own."""
    with rpc.open_channel(daemon.address) as channel:
        return channel.unary_unary("/cubind.v1.Compiler/Compile")(message, timeout=120)


def write_inputs(folder: Path) -> None:
    """The files of COMMANDS. The huge one takes no disk space."""
    with open(folder / "huge", "wb") as huge:
        huge.truncate(4096 * MIB)
    (folder / "includer.cu").write_text('#include "huge"\n')
    (folder / "empty.cu").write_text("")


def is_sanitized(daemon: Daemon) -> bool:
    """A sanitizer's shadow memory fits under no cap."""
    return any(name in read_proc(daemon.pid, "maps") for name in ("libasan", "libtsan"))


def cap_memory(daemon: Daemon) -> None:
    """At 1 GiB."""
    if not is_sanitized(daemon):
        resource.prlimit(daemon.pid, resource.RLIMIT_DATA, (1024 * MIB, 1024 * MIB))


def run_cubin(daemon: Daemon, folder: Path, arguments: Sequence[str]) -> tuple[int, str]:
    """The exit code and JSON of a compile by a `cubin` that has 128 MiB."""
    command = [] if is_sanitized(daemon) else ["prlimit", f"--data={128 * MIB}"]
    command += [str(program("cubin")), "compile", *arguments, "--arch", "sm_90", "--json"]
    ended = subprocess.run(command, env=daemon.env, cwd=folder, capture_output=True, text=True)
    return ended.returncode, ended.stdout
