"""The key of a Triton kernel, and the cases in which no key can cover a compile."""

from __future__ import annotations

import functools
import hashlib
import json
import os
import re
import shutil
import sys
import time
import types
from collections.abc import Iterator
from typing import Any

# Raise this when kernels that are already stored must be compiled again.
_KEY_VERSION = 2

# Knobs that change a kernel's files. Triton's key has some only if their variable is set.
_KEYED_KNOBS = (
    "amd.buffer_ops_analyze_small_tensor_range",
    "amd.scalarize_packed_fops",
    "compilation.disable_line_info",
    "compilation.dump_ir_extract_di_local_variables",
    "compilation.enable_asan",
    "compilation.instrumentation_mode",
    "compilation.store_binary_only",
    "nvidia.disable_ptxas_opt",
)
# Settings that ask for the compiler's own output, or that bring in code which no key covers.
_REAL_COMPILE_KNOBS = (
    "amd.codegen_path",
    "amd.dump_amdgcn",
    "amd.dump_mir",
    "amd.swap_mir",
    "compilation.always_compile",
    "compilation.dump_ir",
    "compilation.override",
    "compilation.use_ir_loc",
    "nvidia.dump_nvptx",
    "nvidia.dump_ptxas_log",
    "runtime.add_stages_inspection_hook",
)
_REAL_COMPILE_VARIABLES = (
    "CAN_FINALIZE_DEBUG",
    "DUMP_KNOBS_TO_FILE",
    "LLVM_ENABLE_TIMING",
    "LLVM_IR_ENABLE_DUMP",
    "LLVM_PASS_PLUGIN_PATH",
    "MLIR_ENABLE_DIAGNOSTICS",
    "MLIR_ENABLE_DUMP",
    "MLIR_ENABLE_TIMING",
    "TRITON_ENABLE_LLVM_DEBUG",
    "TRITON_LLVM_DEBUG_ONLY",
    "TRITON_PARTITION_SCHEDULING_ENABLE_DUMP_DOT",
    "TRITON_PASS_PLUGIN_PATH",
    "TRITON_PLUGIN_PATHS",
    "TRITON_REPRODUCER_PATH",
)

# MLIR writes a quote inside a string as \22, so a string ends at the next quote.
_SYMBOL = r'@(?:"[^"]*"|[\w$.]+)'
_PRIVATE_FUNCTION = re.compile(rf"^\s*tt\.func private ({_SYMBOL})", re.MULTILINE)
_SYMBOL_OR_STRING = re.compile(rf'{_SYMBOL}|"[^"]*"(?P<position>:\d+:\d+)?')

# Some file systems keep times in whole seconds.
_SETTLED_SECONDS = 2

# Each function of Triton's backends as it was imported: its class or module, its name, and itself.
_backend_functions: list[tuple[Any, str, Any]] = []
_backend_classes: dict[str, Any] = {}


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def knob(name: str) -> Any:
    """None if this version of Triton lacks it."""
    group, _, knob = name.partition(".")
    return getattr(getattr(sys.modules["triton.knobs"], group, None), knob, None)


def _portable_ir(ir: str) -> str:
    """The IR without its source files' paths and its private functions' names.

    Those names hold the name of a Python module, which Inductor makes differently for each rank.
    """
    private = {name: f"@{index}" for index, name in enumerate(_PRIVATE_FUNCTION.findall(ir))}
    return _SYMBOL_OR_STRING.sub(lambda it: it["position"] or private.get(it[0], it[0]), ir)


def _read_digest(path: str) -> str:
    """Reads in pieces, which for a file as large as ptxas is faster than reading it whole."""
    result = hashlib.sha256()
    with open(path, "rb") as file:
        while piece := file.read(1 << 16):
            result.update(piece)
    return result.hexdigest()


@functools.cache
def _remembered_digest(path: str, *_stamp: int) -> str:
    return _read_digest(path)


def file_digest(path: str) -> str:
    """Reads a file again only if it has changed, or is too young for its times to show that."""
    status = os.stat(path)
    if time.time() - status.st_ctime < _SETTLED_SECONDS:
        return _read_digest(path)
    return _remembered_digest(path, status.st_dev, status.st_ino, status.st_ctime_ns)


def settings_of(options: dict[str, Any], ptxas: str | None) -> list[Any]:
    """What the stages after tracing would read now, besides the IR and the options."""
    ptxas_options = options.get("ptx_options") or knob("nvidia.ptxas_options") or ""
    files = [word for word in re.split("[ =,]", ptxas_options) if os.path.isfile(word)]
    # AsyncCompileMode puts the variables into Triton's key when it queues a compile.
    variables = sys.modules["triton._C.libtriton"].get_cache_invalidating_env_vars()
    return [
        sorted(variables.items()),
        [str(knob(name)) for name in _KEYED_KNOBS],
        [file_digest(path) for path in files],
        ptxas and file_digest(shutil.which(ptxas) or ptxas),
    ]


def key_of(triton_hash: str, ir: str, settings: list[Any]) -> str:
    return digest(json.dumps([_KEY_VERSION, triton_hash, _portable_ir(ir), settings]).encode())


def reasons_for_a_real_compile(options: dict[str, Any]) -> Iterator[str]:
    for name in _REAL_COMPILE_KNOBS:
        if knob(name):
            yield f"triton.knobs.{name} is set"
    for name in _REAL_COMPILE_VARIABLES:
        if os.environ.get(name, "").lower() not in ("", "0", "false", "off"):
            yield f"{name} is set"
    if options.get("ir_override"):
        yield "the option ir_override is set"
    # Triton 3.6 keeps registered passes in the backend's class, and 3.9 in a module of their own.
    if getattr(sys.modules.get("triton._instrumentation"), "_callbacks", None) or any(
        getattr(backend.compiler, "instrumentation", None)
        for backend in sys.modules["triton.backends"].backends.values()
    ):
        yield "a compiler pass is registered"
    for owner, name, function in _backend_functions:
        if vars(owner).get(name) is not function:
            yield f"the program has replaced {owner.__name__}.{name}"
    backends = sys.modules["triton.backends"].backends
    for name, compiler in _backend_classes.items():
        if name not in backends or backends[name].compiler is not compiler:
            yield f"the program has replaced the backend {name}"


def _note_functions_of(owner: Any, *, nested: bool = False) -> None:
    for name, value in vars(owner).items():
        if callable(value) or isinstance(value, staticmethod):
            _backend_functions.append((owner, name, value))
        elif nested and isinstance(value, types.ModuleType):
            _note_functions_of(value, nested=True)


def note_backends(compiler: Any) -> None:
    """Remembers the code that lowers an IR as it was imported, so that a replacement shows."""
    _backend_functions[:] = [(compiler, "make_backend", compiler.make_backend)]
    for name, backend in sys.modules["triton.backends"].backends.items():
        _backend_classes[name] = backend.compiler
        _note_functions_of(backend.compiler)
        _note_functions_of(sys.modules[backend.compiler.__module__])
    for name, module in vars(sys.modules["triton._C.libtriton"]).items():
        if name in ("llvm", "passes", *_backend_classes):
            _note_functions_of(module, nested=True)
