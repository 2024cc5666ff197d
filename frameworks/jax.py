"""Keeps JAX's executables in cubind.

It wraps the call that JAX makes when its own cache is off or has missed. So a folder that the user
set is read first and filled as ever, and nothing from it is uploaded.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import importlib.metadata
import inspect
import os
import re
import shutil
import sys
import time
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any

from . import client, machine, reuse

MODULES = ["jax._src.compiler"]
SYMBOLS = ["PyInit__jax", "PyModExport__jax", "PyInit_xla_extension"]
CACHE_VARIABLES = ["JAX_COMPILATION_CACHE_DIR"]
_ADAPTER = client.Adapter("jax", client.Kind.GRAPH, client.Code.HOST)
_PARAMETERS = ["backend", "module", "executable_devices", "options", "host_callbacks"]

# Raise this when executables that are already stored must be compiled again.
_KEY_VERSION = 1

# The custom calls that XLA and jaxlib implement themselves. Any other may run code of its own
# during the compile, and leave the outcome in the executable.
_OWN_TARGET = re.compile(
    r"Sharding|SPMD(FullToShard|ShardToFull)Shape|LayoutConstraint|ApproxTopK|TopK|LuDecomposition"
    r"|(Allocate|Create)Buffer|Pin|Unpin|Eigh|Qr|ProductOfElementaryHouseholderReflectors"
    r"|annotate_device_placement|control_dep|dce_sink|ragged_all_to_all|shape_assertion"
    r"|(xla\.sdy|mhlo|stablehlo)\..*|__(cudnn|cublas|gpu|op)\$.*"
    r"|(lapack|cusolver|cusparse|cudnn_rnn)_\w*ffi|cpu_csr_sparse_dense_ffi"
    r"|cu_(threefry2x32_ffi|cholesky_update_ffi|lu_pivots_to_permutation)"
    r"|xla_ffi(_partitioned)?_python_[cg]pu_callback"
)
_TARGET = re.compile(r'call_target_name = "([^"]*)"')
_SOURCE_PATH = re.compile(r'loc\("[^"]*":')
# A flag that makes XLA read or write files. JAX's key has at most their names.
_FILE_FLAG = re.compile(r"xla_(?!gpu_cuda_data_dir)\w*(dump|_file|_path|_dir|_from)\w*")
# Those of XLA, and of the libraries that it asks for kernels while it compiles.
_KEYED_VARIABLE = re.compile(
    r"XLA_|TF_(?!CPP_|CONFIG|JOB_)|TRITON_(?!CACHE_|HOME)|CUDNN_|CUBLAS|NVIDIA_TF32|(ONE)?DNN|NPROC$"
)
_COMPILER_LIBRARY = re.compile(r"/.*/(?:libjax_common|xla_cuda_plugin)\.so$", re.MULTILINE)
_CUDA_VERSIONS = ("cuda_driver", "cuda_runtime", "cudnn", "cublas")

# How long the latest executable took to compile, if it was a hit.
_saved_seconds = ContextVar("cubind_jax_saved_seconds", default=0.0)


def _jax(module: str) -> Any:
    return sys.modules[f"jax._src.{module}"]


def _variables() -> dict[str, str]:
    return {name: os.environ[name] for name in sorted(os.environ) if _KEYED_VARIABLE.match(name)}


# XLA reads many of them only once.
_first_variables = functools.cache(_variables)


def _identity_of(library: str) -> Any:
    """Reading the 750 MB of a release would cost a new node more than most of its compiles."""
    folder = os.path.basename(os.path.dirname(library))
    package = re.sub(r"xla_(cuda\d+)", r"jax-\1-pjrt", folder)
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        if re.fullmatch(r"[\d.]+", version := importlib.metadata.version(package)):
            return [version, os.path.getsize(library)]
    return client.file_digest(library)


@functools.cache
def _compiler() -> list[Any]:
    """JAX's key has jaxlib's version, but not the plugin's, and local builds share a version."""
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        libraries = set(_COMPILER_LIBRARY.findall(maps.read()))
    return [_identity_of(one) for one in sorted(libraries, key=os.path.basename)]


def _cuda_tools(data_folder: str) -> list[str]:
    """The digest of each assembler, linker and libdevice that XLA might find, in a fixed order."""
    wheels = os.path.join(os.path.dirname(sys.modules["jaxlib"].__path__[0]), "nvidia")
    roots = [data_folder, *re.findall(r"cuda_data_dir=(\S+)", os.environ.get("XLA_FLAGS", ""))]
    roots += map(os.getenv, ("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CONDA_PREFIX"), [""] * 4)
    roots += [
        "cuda_sdk_lib",
        "/usr/local/cuda",
        "/opt/cuda",
        f"{wheels}/cu13",
        f"{wheels}/cuda_nvcc",
    ]
    names = ("bin/ptxas", "bin/nvlink", "nvvm/libdevice/libdevice.10.bc")
    paths = [f"{root}/{name}" for root in roots if root for name in names]
    paths += filter(None, map(shutil.which, ("ptxas", "nvlink")))
    digests = (client.file_digest(os.path.realpath(one)) for one in paths if os.path.isfile(one))
    return list(dict.fromkeys(digests))


# Each executable for the CPU that was a hit, by its id, with the bytes that it was loaded from.
_loaded: dict[int, tuple[Any, bytes]] = {}


def _remember_serialized(executable: Any, data: bytes) -> None:
    """XLA leaves the machine code out when it serializes a CPU executable that it has loaded."""
    # An executable takes no weak reference. The two here are the tuple's and the argument.
    for number, pair in list(_loaded.items()):
        if sys.getrefcount(pair[0]) == 2:
            _loaded.pop(number, None)
    _loaded[id(executable)] = executable, data


def _serialize_hits_whole(owner: Any, name: str) -> None:
    plain = getattr(owner, name)

    def serialize(*args: Any) -> Any:
        known = _loaded.get(id(args[-1]))
        return known[1] if known else plain(*args)

    setattr(owner, name, serialize)


class _Compile(reuse.Call):
    def __init__(self, backend: Any, module: Any, devices: Any, options: Any, calls: Any) -> None:
        self._backend, self._module, self._devices = backend, module, devices
        self._options, self._host_callbacks = options, calls
        self._began = time.monotonic()

    @property
    def _debug_options(self) -> Any:
        return self._options.executable_build_options.debug_options

    def name(self) -> str:
        return str(self._module.operation.attributes["sym_name"].value)

    def _reasons_to_compile(self) -> Iterator[str]:
        backend, config = self._backend, _jax("config")
        if not config.enable_compilation_cache.value:
            yield "jax_enable_compilation_cache is off"
        for name in ("compilation_cache_check_contents", "enable_pgle"):
            if getattr(config, name).value:
                yield f"jax_{name} is set"
        if isinstance(backend, _jax("lib")._jax.CompileOnlyPyClient):
            yield "the compile is for another machine"
        # XLA's processes share out their autotuning, and would wait for one that has a hit.
        processes = _jax("distributed").global_state.num_processes or 1
        if processes > 1 or backend.device_count() != backend.local_device_count():
            yield "the job has several processes"
        is_cuda = backend.platform == "gpu" and "cuda" in backend.platform_version
        if backend.runtime_type != "pjrt_ifrt" or not (is_cuda or backend.platform == "cpu"):
            yield "the backend is neither CUDA nor the CPU"
        if self._host_callbacks and _jax("lib").version < (0, 11):
            yield "JAX before 0.11 cannot store host callbacks"
        flags = os.environ.get("XLA_FLAGS", "").strip()
        if flags and not flags.startswith("-"):
            yield "XLA_FLAGS names a file"
        overrides = [name for name, _ in self._options.env_option_overrides]
        if flag := _FILE_FLAG.search(f"{flags} {_first_variables().get('XLA_FLAGS')} {overrides}"):
            yield f"{flag[0]} is set"
        if self._debug_options.xla_dump_to or self._debug_options.xla_gpu_kernel_cache_file:
            yield "XLA is to write a dump or a kernel cache"
        if "xla_gpu_cuda_data_dir" in overrides:
            yield "xla_gpu_cuda_data_dir is a compiler option"

    def _machine(self) -> list[Any]:
        if self._backend.platform == "cpu":
            # XLA splits loops and sums by the number of cores.
            return [machine.processor(), len(os.sched_getaffinity(0))]
        return [
            [(one.device_kind, one.core_count) for one in self._devices],
            [getattr(_jax("lib").cuda_versions, f"{one}_get_version")() for one in _CUDA_VERSIONS],
            _cuda_tools(self._debug_options.xla_gpu_cuda_data_dir),
        ]

    def key_parts(self) -> dict[str, Any]:
        for reason in self._reasons_to_compile():
            raise client.NotCached(reason)
        # JAX's key has the constants.
        text = self._module.operation.get_asm(
            enable_debug_info=True, print_generic_op_form=True, large_elements_limit=16
        )
        for target in _TARGET.findall(text):
            if not _OWN_TARGET.fullmatch(target):
                raise client.NotCached(f"it has the custom call {target}")
        devices = sys.modules["numpy"].array(list(self._devices))
        # JAX names a folder of its cache here, which would make each user's key another.
        options = copy.deepcopy(self._options)
        options.executable_build_options.debug_options.xla_gpu_per_fusion_autotune_cache_dir = ""
        return {
            "version": _KEY_VERSION,
            "JAX's key": _jax("cache_key").get(self._module, devices, options, self._backend),
            # Profiles and error messages show them.
            "scopes and lines": client.digest(_SOURCE_PATH.sub("loc(", text).encode()),
            "devices": [one.id for one in self._devices],
            "machine": self._machine(),
            "compiler": _compiler(),
            "variables at the first compile": _first_variables(),
            "variables": _variables(),
        }

    def load(self, files: Mapping[str, memoryview]) -> Any:
        seconds = float(bytes(files["seconds"]))
        calls = [self._host_callbacks] if self._host_callbacks else []
        executable = self._backend.deserialize_executable(
            bytes(files["executable"]), self._devices, self._options, *calls
        )
        if self._backend.platform == "cpu":
            _remember_serialized(executable, bytes(files["executable"]))
        _saved_seconds.set(seconds)
        return executable

    def save(self, result: Any) -> dict[str, bytes]:
        seconds = time.monotonic() - self._began
        return {"executable": result.serialize(), "seconds": b"%f" % seconds}


def install(compiler: Any) -> None:
    client.check_version("JAX", _jax("lib").version_str, "0.10", "0.12")
    plain = compiler.backend_compile_and_load
    if list(inspect.signature(plain).parameters) != _PARAMETERS:
        raise client.NotCached("this JAX compiles in a way that cubind does not know")
    plain_write = compiler._cache_write

    @functools.wraps(plain)
    def compile_and_load(*args: Any, **kwargs: Any) -> Any:
        _saved_seconds.set(0.0)
        make = functools.partial(plain, *args, **kwargs)
        if len(args) != len(_PARAMETERS):
            return make()
        return reuse.serve(_ADAPTER, _Compile(*args), make)

    @functools.wraps(plain_write)
    def write_to_users_folder(key: str, seconds: float, *args: Any, **kwargs: Any) -> Any:
        # JAX keeps only what was slow to compile, and a hit is quick.
        return plain_write(key, max(seconds, _saved_seconds.get()), *args, **kwargs)

    _serialize_hits_whole(_jax("lib")._jax.LoadedExecutable, "serialize")
    _serialize_hits_whole(_jax("lib")._jax.Client, "serialize_executable")
    compiler.backend_compile_and_load = compile_and_load
    compiler._cache_write = write_to_users_folder
