"""Keeps Triton's kernels in cubind, under a key that includes what tracing produced.

Triton's own key misses much that a kernel depends on. So `triton.compile` is always told that it
has a miss, traces the kernel, and hands the first IR to its cache manager. Only then is the kernel
looked for, in Triton's folder and in the daemon. If it is found, the compile is broken off, and the
kernel is loaded. Otherwise it goes on, with the daemon's turn. Either way, it is traced once.

A failure here starts the compile again, with Triton's own manager.
"""

from __future__ import annotations

import atexit
import contextlib
import copy
import functools
import json
import os
import re
import shutil
import sys
import tempfile
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any

from . import client

MODULES = ["triton.compiler.compiler"]
# Since Python 3.15, an extension module's entry point may have either name.
SYMBOLS = ["PyInit_libtriton", "PyModExport_libtriton"]
# Inductor keeps Triton's kernels in its own folder too.
CACHE_VARIABLES = ["TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"]
# A kernel is a cubin, its IR as text, and JSON. Each job builds its own launcher.
_ADAPTER = client.Adapter("triton", client.Kind.COMPILE, client.Code.DEVICE)

# The file that says which key a kernel's folder belongs to. Triton reserves this name and does not
# use it. PyTorch refuses to export a cache in which a kernel's folder has any other extra file.
_RECORD = "lock"

_current_compile: ContextVar[_Compile] = ContextVar("cubind_triton_compile")

# Raise this when kernels that are already stored must be compiled again.
_KEY_VERSION = 2

# What `settings_of` returns, as `cubin explain` names it.
_SETTINGS = ("variables", "knobs", "files in ptxas's options", "ptxas")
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

# Each class or module of Triton's backends, with its functions by name as they were imported.
_backend_functions: list[tuple[Any, dict[str, Any]]] = []
_backend_classes: dict[str, Any] = {}


def knob(name: str) -> Any:
    """None if this version of Triton lacks it."""
    group, _, knob = name.partition(".")
    return getattr(getattr(sys.modules["triton.knobs"], group, None), knob, None)


def portable_ir(ir: str) -> str:
    """The IR without its source files' paths and its private functions' names.

    Those names hold the name of a Python module, which Inductor makes differently for each rank.
    """
    private = {name: f"@{index}" for index, name in enumerate(_PRIVATE_FUNCTION.findall(ir))}
    return _SYMBOL_OR_STRING.sub(lambda it: it["position"] or private.get(it[0], it[0]), ir)


def settings_of(options: dict[str, Any], ptxas: str | None) -> list[Any]:
    """What the stages after tracing would read now, besides the IR and the options."""
    ptxas_options = options.get("ptx_options") or knob("nvidia.ptxas_options") or ""
    files = [word for word in re.split("[ =,]", ptxas_options) if os.path.isfile(word)]
    # AsyncCompileMode puts the variables into Triton's key when it queues a compile.
    variables = sys.modules["triton._C.libtriton"].get_cache_invalidating_env_vars()
    return [
        sorted(variables.items()),
        [str(knob(name)) for name in _KEYED_KNOBS],
        [client.file_digest(path) for path in files],
        ptxas and client.file_digest(shutil.which(ptxas) or ptxas),
    ]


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
    for owner, functions in _backend_functions:
        if not functions.items() <= vars(owner).items():
            name = next(one for one in functions if vars(owner).get(one) is not functions[one])
            yield f"the program has replaced {owner.__name__}.{name}"
    backends = sys.modules["triton.backends"].backends
    for name, compiler in _backend_classes.items():
        if name not in backends or backends[name].compiler is not compiler:
            yield f"the program has replaced the backend {name}"


def _note_functions_of(owner: Any, *, nested: bool = False) -> None:
    functions: dict[str, Any] = {}
    _backend_functions.append((owner, functions))
    for name, value in vars(owner).items():
        if callable(value) or isinstance(value, staticmethod):
            functions[name] = value
        elif nested and isinstance(value, types.ModuleType):
            _note_functions_of(value, nested=True)


def _note_backends(compiler: Any) -> None:
    """Remembers the code that lowers an IR as it was imported, so that a replacement shows."""
    _backend_functions[:] = [(compiler, {"make_backend": compiler.make_backend})]
    for name, backend in sys.modules["triton.backends"].backends.items():
        _backend_classes[name] = backend.compiler
        _note_functions_of(backend.compiler)
        _note_functions_of(sys.modules[backend.compiler.__module__])
    for name, module in vars(sys.modules["triton._C.libtriton"]).items():
        if name in ("llvm", "passes", *_backend_classes):
            _note_functions_of(module, nested=True)


class _StartAgain(BaseException):
    """Ends `triton.compile`, so that it can be called anew."""


def _is_kernel(files: Mapping[str, bytes | memoryview], triton_hash: str) -> bool:
    """Whether the files have the metadata and the binary of a kernel with this hash."""
    try:
        metadata = json.loads(bytes(files["json"]))
        binary = {"cuda": "cubin", "hip": "hsaco"}.get(metadata["target"]["backend"])
        return bool(metadata["hash"] == triton_hash and (not binary or files[binary]))
    except (ValueError, LookupError, TypeError):
        return False


def _create(path: str, data: bytes | memoryview) -> bool:
    """Returns false if the file exists."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
    except FileExistsError:
        return False
    try:
        while data:
            data = data[os.write(descriptor, data) :]
    finally:
        os.close(descriptor)
    return True


def _replace(path: str, data: bytes | memoryview) -> None:
    """As the `put` of Triton's manager, in a fifth of the time."""
    temporary = f"{path}.tmp.{os.urandom(8).hex()}"
    try:
        _create(temporary, data)
        os.replace(temporary, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise


@functools.cache
def _temporary_folder() -> str:
    folder = tempfile.mkdtemp(prefix="cubind-triton-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


class _KernelFolder:
    """The folder in Triton's cache that holds the files of one key, and of no other.

    Several keys can have one hash of Triton's. The first to find that hash's folder empty claims
    it, so that Triton alone can use the kernel too. The others get folders named after their keys.
    A claim is a record file with the key, which later gains the digest of each kernel file.
    """

    def __init__(self, tritons_manager: Any, key: str, name: str) -> None:
        self.manager = tritons_manager
        self.is_tritons_own = True
        self._key = key
        self._name = name
        folder = self.manager.cache_dir
        self._is_unclaimed = os.access(folder, os.R_OK) and not os.listdir(folder)
        if not self._is_unclaimed:
            self._leave_if_anothers()

    def _path(self, filename: str) -> str:
        return f"{self.manager.cache_dir}/{filename}"

    def _read_record(self) -> Any:
        try:
            return json.loads(client.read_file(self._path(_RECORD)))
        except (FileNotFoundError, PermissionError, ValueError):
            return {}

    def _leave_if_anothers(self) -> None:
        if self._key not in self._read_record():
            self.is_tritons_own = False
            try:
                self.manager = sys.modules["triton.runtime.cache"].get_cache_manager(self._key)
            except OSError:
                self._move_to_temporary_folder()

    def _move_to_temporary_folder(self) -> None:
        self.is_tritons_own = False
        self.manager = copy.copy(self.manager)
        self.manager.cache_dir = os.path.join(_temporary_folder(), self._key)
        os.makedirs(self.manager.cache_dir, exist_ok=True)

    def _record_of(self, files: Mapping[str, bytes | memoryview]) -> bytes:
        return json.dumps({self._key: {one: client.digest(files[one]) for one in files}}).encode()

    def claim(self, files: Mapping[str, bytes | memoryview]) -> bool:
        """Call this before writing. Returns whether it has recorded `files` in an empty folder."""
        if self._is_unclaimed and os.access(self.manager.cache_dir, os.W_OK):
            self._is_unclaimed = False
            is_empty = not os.listdir(self.manager.cache_dir)
            if is_empty and _create(self._path(_RECORD), self._record_of(files)):
                return True
            self._leave_if_anothers()
        # A cache that is baked into a read-only image must not fail a job that it once served.
        if not os.access(self.manager.cache_dir, os.W_OK):
            self._is_unclaimed = False
            self._move_to_temporary_folder()
        return False

    def record(self, files: Mapping[str, bytes | memoryview]) -> None:
        _replace(self._path(_RECORD), self._record_of(files))

    def _group_of(self, suffixes: Iterable[str]) -> dict[str, str]:
        return {f"{self._name}.{one}": self._path(f"{self._name}.{one}") for one in suffixes}

    def read(self, suffixes: Iterable[str]) -> dict[str, bytes]:
        return {one: client.read_file(self._path(f"{self._name}.{one}")) for one in suffixes}

    def recorded_group(self) -> dict[str, str]:
        """The path of each of the kernel's files. Empty unless all are as they were recorded."""
        digests = {} if self._is_unclaimed else self._read_record().get(self._key, {})
        try:
            files = self.read(digests)
        except (FileNotFoundError, PermissionError):
            return {}
        is_whole = all(client.digest(files[one]) == digests[one] for one in files)
        return self._group_of(files) if is_whole else {}

    def fill(self, files: Mapping[str, memoryview]) -> dict[str, str]:
        """Writes a kernel as Triton would have, and returns the path of each file."""
        was_empty = self.claim(files)
        group = self._group_of(files)
        for path, data in zip(group.values(), files.values()):
            # Nobody reads a new folder's files before their digests match or their group is there.
            if not (was_empty and _create(path, data)):
                _replace(path, data)
        if not was_empty:
            self.record(files)
        # A group holds absolute paths, so each machine writes its own.
        writer = copy.copy(self.manager)
        writer.put = lambda text, filename, **_: _replace(self._path(filename), text.encode())
        writer.put_group(f"{self._name}.json", group)
        return group


class _Compile:
    """One call of `triton.compile`, and the cache manager that the call sees."""

    def __init__(self, options: Any) -> None:
        self.find_ptxas: Callable[[], str | None] = lambda: None
        self._options = options
        self._settings: list[Any] = []
        self._triton_hash = ""
        self._tritons_manager: Any = None
        self._name = ""
        self._key = ""
        self._folder: _KernelFolder | None = None
        self._found: dict[str, str] | None = None
        self._is_kept = True
        self._request: client.Request | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._folder.manager if self._folder else self._tritons_manager, name)

    def manager_for(self, triton_hash: str, tritons_manager: Any) -> Any:
        if self._triton_hash:  # The compile has been started again.
            if self._found and triton_hash == self._triton_hash:
                return self
            self._folder = None
            return tritons_manager
        if knob("cache.manager_class"):
            _ADAPTER.skip("the program has a cache manager of its own")
            return tritons_manager
        self._triton_hash, self._tritons_manager = triton_hash, tritons_manager
        return self

    def get_group(self, filename: str) -> dict[str, str] | None:
        self._name = filename.removesuffix(".json")
        return self._found

    def put(self, data: Any, *args: Any, **kwargs: Any) -> Any:
        with self._as_without_cubind_on_failure():
            if self._folder is None:
                module, data = data, str(data)
                self._folder = self._look_up(data)
                if self._found:
                    _stop_threads_of(module)
                    raise _StartAgain
            return self._folder.manager.put(data, *args, **kwargs)

    def put_group(self, filename: str, group: dict[str, str]) -> Any:
        with self._as_without_cubind_on_failure():
            assert self._folder is not None and self._request is not None
            result = self._folder.manager.put_group(filename, group)
            # Another thread may have changed what a stage read, after the key was made.
            if self._is_kept and (self._current_settings() != self._settings or self._why_real()):
                self._request.explain("the program changed Triton's settings during the compile")
            elif self._is_kept:
                self._keep(self._folder, self._request, group)
            self._request.close()
            return result

    def found_kernel(self, compiler: Any, source: Any) -> Any:
        """What `triton.compile` returns on a hit, without making its key again, or else None."""
        # A listener must hear of the hit from Triton itself.
        is_plain = isinstance(source, compiler.ASTSource) and not knob("compilation.listener")
        if self._found and is_plain:
            with contextlib.suppress(TypeError):
                return compiler.CompiledKernel(source, self._found, self._triton_hash)
        return None

    def name_folder_in(self, kernel: Any) -> None:
        """Inductor finds a kernel's cubin again from the kernel's `hash`."""
        if self._folder and not self._folder.is_tritons_own:
            with _ADAPTER.guard():
                kernel.hash = self._key

    def close(self, outcome: str | None = None) -> None:
        if self._request:
            self._request.close(outcome)

    def _current_settings(self) -> list[Any]:
        return settings_of(dict(self._options or {}), self.find_ptxas())

    def _why_real(self) -> str | None:
        return next(reasons_for_a_real_compile(dict(self._options or {})), None)

    def _look_up(self, ir: str) -> _KernelFolder:
        self._settings = self._current_settings()
        parts = {"Triton's key": self._triton_hash, "traced program": portable_ir(ir)}
        self._key = client.key_of([_KEY_VERSION, *parts.values(), self._settings])
        parts.update(zip(_SETTINGS, self._settings))
        if reason := self._why_real():
            # What it makes must not replace the files of the ordinary kernel.
            self._key, self._is_kept = client.digest(f"{self._key} {reason}".encode()), False
        folder = _KernelFolder(self._tritons_manager, self._key, self._name)
        self._found = folder.recorded_group() or None
        if self._found:
            return folder
        self._request = client.Request(_ADAPTER, self._name, parts, self._key)
        if reason:
            self._request.explain(reason)
        elif (files := self._request.fetch()) and _is_kernel(files, self._triton_hash):
            self._found = folder.fill(files)
            self._request.close()
            return folder
        elif files:
            fault = f"the stored {self._name} lacks its metadata or its binary"
            self._request.explain(fault, fault=True)
        folder.claim({})
        return folder

    def _keep(self, folder: _KernelFolder, request: client.Request, group: dict[str, str]) -> None:
        files = folder.read(name.removeprefix(f"{self._name}.") for name in group)
        # The binary of another backend may be host code.
        is_for_gpu = "cubin" in files or "hsaco" in files
        if _is_kernel(files, self._triton_hash) and (not is_for_gpu or request.store(files)):
            folder.record(files)

    @contextlib.contextmanager
    def _as_without_cubind_on_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            _ADAPTER.report(error, self._request)
            self.close()
            self._found = None
            raise _StartAgain from None


def _stop_threads_of(module: Any) -> None:
    """Triton 3.4 does this after a compile, since a fork would hang on the context's threads."""
    context = getattr(module, "context", None)
    if hasattr(context, "disable_multithreading"):
        module.context.disable_multithreading()


def _key_by_the_ptxas_in_use(nvidia: Any) -> None:
    """Triton's key has the version of the first ptxas that a process used, even after a switch.

    PyTorch does switch, to its own newer ptxas. Under that key, a kernel would be served to
    programs that use the older one, whose driver may not load it, and would miss in Inductor's
    worker processes.
    """
    first_version = nvidia.get_ptxas_version

    @functools.cache
    def version_at(_path: str, *arch: int, **more: Any) -> Any:
        return first_version.__wrapped__(*arch, **more)

    def version(*arch: int, **more: Any) -> Any:
        with contextlib.suppress(AttributeError, TypeError):
            this = _current_compile.get(None)
            if this is not None and not knob("cache.manager_class"):
                path = nvidia.get_ptxas(*arch, **more).path
                this.find_ptxas = lambda: nvidia.get_ptxas(*arch, **more).path
                return version_at(path, *arch, **more)
        return first_version(*arch, **more)

    vars(version)["cache_clear"] = first_version.cache_clear
    nvidia.get_ptxas_version = version


def _key_by_the_libraries_content(nvidia: Any) -> None:
    """Triton's key has the first digest that a process took of a library, even after a rebuild."""
    first_digest = nvidia.file_hash

    def file_hash(path: str) -> Any:
        if _current_compile.get(None) is not None:
            with _ADAPTER.guard():
                return client.file_digest(path)
        return first_digest(path)

    vars(file_hash)["cache_clear"] = first_digest.cache_clear
    nvidia.file_hash = file_hash


def install(compiler: Any) -> None:
    """Changes the module triton.compiler.compiler, before any other has imported from it."""
    if "triton.knobs" not in sys.modules:
        _ADAPTER.skip("this Triton is older than 3.4")
        return
    plain_compile: Callable[..., Any] = compiler.compile
    plain_manager: Callable[[str], Any] = compiler.get_cache_manager

    @functools.wraps(plain_compile)
    def compile_through_cubind(*args: Any, **kwargs: Any) -> Any:
        this = _Compile(args[2] if len(args) > 2 else kwargs.get("options"))
        token = _current_compile.set(this)
        try:
            kernel = None
            with contextlib.suppress(_StartAgain):
                kernel = plain_compile(*args, **kwargs)
            if kernel is None:
                kernel = this.found_kernel(compiler, args[0] if args else kwargs.get("src"))
            if kernel is None:
                kernel = plain_compile(*args, **kwargs)
            this.name_folder_in(kernel)
            return kernel
        finally:
            _current_compile.reset(token)
            this.close("failed")  # A compile that has succeeded is closed already.

    def get_cache_manager(key: str) -> Any:
        manager = plain_manager(key)
        this = _current_compile.get(None)
        return manager if this is None else this.manager_for(key, manager)

    # There is nothing to correct without NVIDIA's backend, or if it does not remember these.
    for correct in (_key_by_the_ptxas_in_use, _key_by_the_libraries_content):
        with contextlib.suppress(KeyError, AttributeError):
            correct(sys.modules["triton.backends.nvidia.compiler"])
    _note_backends(compiler)
    compiler.compile = compile_through_cubind
    compiler.get_cache_manager = get_cache_manager
