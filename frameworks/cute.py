"""Keeps what CuTe DSL's MLIR pipeline makes of a traced module: a cubin, and host code as IR.

Each process still traces, so the key follows every edit. Only the run of the passes is replaced:
the framework's error messages and its hook after a compile work as without cubind.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import io
import os
import re
import sys
import types
from collections.abc import Iterator, Mapping
from typing import Any

from . import client, reuse

MODULES = ["cutlass.base_dsl.compiler"]
SYMBOLS = ["PyInit__cutlass_ir", "PyModExport__cutlass_ir"]
CACHE_VARIABLES = ["CUTE_DSL_CACHE_DIR"]
_ADAPTER = client.Adapter("cute", client.Kind.COMPILE, client.Code.HOST)

# Raise this when modules that are already stored must be compiled again.
_KEY_VERSION = 1

_NO_CACHE_VARIABLES = ("CUTE_DSL_NO_CACHE", "CUTE_DSL_DISABLE_FILE_CACHING")
# Options that make a pass write or print, or that name a file other than a link library.
_OUTPUT_OPTION = re.compile(
    r"[\w-]*(dump|print|diagnostic|verbose|-path|-file|-dir|-output|-optf|toolkit)[\w-]*\b(?!=false)"
    r"(?![\w-])|(?<![\w-])-v\b"
)
_LINK_OPTION = re.compile(r"(?<=link-libraries=)(?:'[^']*'|[^\s}]*)")
_LINK_ATTRIBUTE = re.compile(r'link-libraries"? = \[(?:"[^"]*"|, )*]')


def _ir() -> Any:
    return sys.modules["cutlass._mlir.ir"]


class _Passes(reuse.Call):
    """Stands in for the PassManager of one compile."""

    def __init__(self, manager: Any, settings: dict[str, Any]) -> None:
        self._manager, self._settings = manager, settings
        self._module: Any = None
        self._files: dict[str, str] = {}
        self._is_quiet = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._manager, name)

    def run(self, operation: Any) -> None:
        self._module = operation
        reuse.serve(_ADAPTER, self, self._run_passes)

    def _run_passes(self) -> None:
        def note_diagnostic(_: Any) -> bool:
            self._is_quiet = False
            return False  # The framework's handlers get it too.

        with contextlib.ExitStack() as stack:
            with _ADAPTER.guard():
                stack.enter_context(self._module.context.attach_diagnostic_handler(note_diagnostic))
                self._is_quiet = True
            self._manager.run(self._module)

    @property
    def _pipeline(self) -> str:
        """Without the link libraries, whose paths could be taken for options."""
        return _LINK_OPTION.sub("", self._settings["pipeline"])

    def _top_level(self) -> list[Any]:
        return [one.operation for one in self._module.regions[0].blocks[0]]

    def name(self) -> str:
        functions = [one for one in self._top_level() if one.name == "func.func"]
        return str(functions[-1].attributes["sym_name"].value if functions else "module")

    def _reasons_to_compile(self) -> Iterator[str]:
        for name in _NO_CACHE_VARIABLES:
            if os.environ.get(name, "").strip().lower() not in ("", "0", "false", "off", "no"):
                yield f"{name} is set"
        if "cute-to-nvvm" not in self._pipeline:
            yield "the pipeline is not one of CuTe DSL's"
        asks = self._settings["collect_compiler_diagnostics"] or self._settings["remark_output"]
        if asks or _ir()._GlobalDebug.flag:
            yield "the compiler's diagnostics are asked for"
        if option := _OUTPUT_OPTION.search(self._pipeline):
            yield f"the option {option[0]} is set"
        for word in filter(os.path.isfile, re.findall(r"""[^\s=,'"{}()]+""", self._pipeline)):
            yield f"an option names the file {word}"

    def _by_content(self, listed: re.Match[str]) -> str:
        """Notes each file among the words, and puts its digest in place of its path."""

        def digest_of(word: re.Match[str]) -> str:
            if not os.path.isfile(word[0]):
                return word[0]
            self._files[word[0]] = client.file_digest(word[0])
            return self._files[word[0]] + os.path.splitext(word[0])[1]

        return re.sub(r"""[^"',]+""", digest_of, listed[0])

    def key_parts(self) -> dict[str, Any]:
        for reason in self._reasons_to_compile():
            raise client.NotCached(reason)
        # Locations reach the output only as line information, and in the messages of assertions.
        has_locations = "preserve-line-info=false" not in self._pipeline or bool(
            re.search("(preserve-line-info|enable-assertions)(?!=false)", self._pipeline)
        )
        text = self._module.get_asm(enable_debug_info=has_locations, print_generic_op_form=True)
        pipeline = _LINK_OPTION.sub(self._by_content, self._settings["pipeline"])
        library = sys.modules["cutlass._mlir._mlir_libs._cutlass_ir"].__file__
        return {
            "version": _KEY_VERSION,
            "module": client.digest(_LINK_ATTRIBUTE.sub(self._by_content, text).encode()),
            "options": [pipeline, self._settings["enable_verifier"]],
            "compiler": client.file_digest(str(library)),
        }

    def load(self, files: Mapping[str, memoryview]) -> None:
        # An empty file would parse as an empty module.
        if bytes(files["mlir"][:4]) != b"ML\xefR":
            raise ValueError("the stored module is not MLIR bytecode")
        stored = _ir().Module.parse(bytes(files["mlir"]), context=self._module.context)
        # The framework goes on to use the module that it has passed, as after the passes.
        for one in reversed(self._top_level()):
            one.erase()
        for one in list(stored.body):
            self._module.regions[0].blocks[0].append(one)
        attributes, new = self._module.attributes, stored.operation.attributes
        for name in [attributes[index].name for index in range(len(attributes))]:
            del attributes[name]
        for index in range(len(new)):
            attributes[new[index].name] = new[index].attr

    def save(self, result: None) -> dict[str, bytes]:
        if not self._is_quiet:
            raise client.NotCached("the compiler gave a warning, which a hit would not")
        if any(client.file_digest(path) != digest for path, digest in self._files.items()):
            raise client.NotCached("a link library changed during the compile")
        bytecode = io.BytesIO()
        self._module.write_bytecode(bytecode)
        return {"mlir": bytecode.getvalue()}


def install(compiler: Any) -> None:
    version = getattr(sys.modules["cutlass"], "__version__", "without a version")
    client.check_version("CuTe DSL", version, "4.8", "4.9")
    plain = compiler.Compiler.compile
    signature = inspect.signature(plain)

    @functools.wraps(plain)
    def compile_through_cubind(self: Any, *args: Any, **kwargs: Any) -> Any:
        with _ADAPTER.guard():
            call = signature.bind(self, *args, **kwargs)
            call.apply_defaults()
            plain_parse = self.passmanager.PassManager.parse

            def parse(*args: Any, **kwargs: Any) -> _Passes:
                return _Passes(plain_parse(*args, **kwargs), call.arguments)

            # Other threads share the compiler.
            self = copy.copy(self)
            self.passmanager = types.SimpleNamespace(PassManager=types.SimpleNamespace(parse=parse))
        return plain(self, *args, **kwargs)

    compiler.Compiler.compile = compile_through_cubind
