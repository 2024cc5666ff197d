"""A daemon whose compiles share a heavy include, each checked against plain NVRTC."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from support import oracle
from support.daemon import Daemon
from support.toolkits import Toolkit, default_toolkit

# Slow enough to parse that saving it pays by its second use, even on a fast machine.
PADDING = "".join(f"template <class T> struct Pad{i} {{ T a, b; }};\n" for i in range(2500))
HEAVY = f"#pragma once\n#define JOIN(a, b) a##b\n{PADDING}#include <value.h>\n"
_TIMING = re.compile("Compile time = .*")
# Plain NVRTC warns if one is unused, but not after the `#line` of the effective request.
_PRIVATE_DECLARATION = re.compile("static |const |namespace ")
INCLUDE = "#include <heavy.h>\n"


def store(value: object) -> str:
    return f'extern "C" __global__ void go(int* out) {{ *out = {value}; }}\n'


class Bench:
    """A daemon and some headers. Every compile is compared with plain NVRTC's."""

    def __init__(self, daemon: Daemon, folder: Path, toolkit: Toolkit | None = None) -> None:
        self.daemon, self.folder, self.toolkit = daemon, folder, toolkit
        (folder / "include").mkdir(parents=True)
        self.write("heavy.h", HEAVY)
        self.write("value.h", "#define VALUE 1\n")

    def write(self, header: str, text: str) -> None:
        (self.folder / "include" / header).write_text(text)

    def compile(
        self, source: str, *given: str, name: str = "k.cu", expressions: Sequence[str] = ()
    ) -> Any:
        path = self.folder / name
        # Under -lineinfo the file's date is part of a state.
        if not path.exists() or path.read_text() != source:
            path.write_text(source)
        options = ["-Iinclude", *given]
        request: dict[str, Any] = {
            "options": options,
            "name_expressions": expressions,
            "toolkit": self.toolkit,
        }
        with ThreadPoolExecutor() as pool:
            plain = pool.submit(oracle.compile_file, name, cwd=self.folder, **request)
            named = [word for one in expressions for word in ("--name-expression", one)]
            arguments = ["compile", name, "--arch", "sm_90", "-o", "out", *named, "--", *options]
            reply = self.daemon.cubin.json(*arguments, cwd=self.folder, expect=None)
            expected = plain.result()
        log = expected.log.decode().replace("__cubind/1/", "include/")
        if _PRIVATE_DECLARATION.search(source):
            log = self._log_of_direct_call(source, name, options, expressions)
        log = log.replace("__cubind/src/cubind-program.cu", name)
        assert _TIMING.sub("", reply["log"]) == _TIMING.sub("", log)
        assert ("error" not in reply) == expected.ok
        if expected.ok:
            assert (self.folder / "out").read_bytes() == expected.image
            assert reply["lowered_names"] == expected.lowered_names
        return reply

    def _log_of_direct_call(
        self, source: str, name: str, options: list[str], expressions: Sequence[str]
    ) -> str:
        folders = (self.toolkit or default_toolkit()).include_folders
        return oracle.plain(
            source,
            name=name,
            options=[*options, "-arch=sm_90", *(f"-I{folder}" for folder in folders)],
            name_expressions=expressions,
            toolkit=self.toolkit,
            cwd=self.folder,
        ).log.decode()

    def stat(self, name: str) -> int:
        return int(self.daemon.stats()[name])

    def warm(self, prefix: str = INCLUDE, *options: str) -> None:
        """Sends kernels with this prefix until one starts from a warm state."""
        before = self.stat("warm_starts")
        for number in range(12):
            self.compile(prefix + store(f"VALUE + {1000 + number}"), *options)
            if self.stat("warm_starts") > before:
                return
        raise AssertionError("no compile started from a warm state")

    def resumes(self, source: str, *options: str, **request: Any) -> bool:
        before = self.stat("warm_starts")
        self.compile(source, *options, **request)
        return self.stat("warm_starts") > before
