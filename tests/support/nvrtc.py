"""Plain NVRTC through ctypes.

As a program, it reads a pickled (library, builtins, calls) and writes the pickled results.
"""

import ctypes
import pickle
import sys

TYPE_CHECKING = False  # Importing `typing` would cost a fresh process more than the rest of this.
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any


def _strings(texts: "Sequence[bytes]") -> "Any":
    return (ctypes.c_char_p * len(texts))(*texts)


class Nvrtc:
    def __init__(self, library: str, builtins: str) -> None:
        # NVRTC opens its builtins by bare name, which finds a library that is already loaded.
        self._builtins = ctypes.CDLL(builtins)
        self._api = ctypes.CDLL(library)

    def compile(
        self,
        source: bytes,
        name: bytes | None,
        options: "Sequence[bytes]",
        headers: "Mapping[bytes, bytes]",
        name_expressions: "Sequence[bytes]",
    ) -> "dict[str, Any]":
        api, program = self._api, ctypes.c_void_p()
        contents, names = _strings(list(headers.values())), _strings(list(headers))
        if api.nvrtcCreateProgram(
            ctypes.byref(program), source, name, len(headers), contents, names
        ):
            raise RuntimeError("nvrtcCreateProgram failed")
        for expression in name_expressions:
            api.nvrtcAddNameExpression(program, expression)
        status = api.nvrtcCompileProgram(program, len(options), _strings(options))
        lowered = {}
        for expression in name_expressions if status == 0 else ():
            found = ctypes.c_char_p()
            api.nvrtcGetLoweredName(program, expression, ctypes.byref(found))
            lowered[expression.decode()] = (found.value or b"").decode()
        result = {
            "status": status,
            "cubin": self._output(program, "CUBIN"),
            "ptx": self._output(program, "PTX").removesuffix(b"\0"),
            "ltoir": self._output(program, "LTOIR"),
            "log": self._output(program, "ProgramLog").removesuffix(b"\0"),
            "lowered_names": lowered,
        }
        api.nvrtcDestroyProgram(ctypes.byref(program))
        return result

    def _output(self, program: ctypes.c_void_p, kind: str) -> bytes:
        size = ctypes.c_size_t()
        if self._api[f"nvrtcGet{kind}Size"](program, ctypes.byref(size)) or not size.value:
            return b""
        buffer = ctypes.create_string_buffer(size.value)
        self._api[f"nvrtcGet{kind}"](program, buffer)
        return buffer.raw


def main() -> None:
    library, builtins, calls = pickle.load(sys.stdin.buffer)
    nvrtc = Nvrtc(library, builtins)
    pickle.dump([nvrtc.compile(*call) for call in calls], sys.stdout.buffer)


if __name__ == "__main__":
    main()
