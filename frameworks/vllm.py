"""Keeps vLLM's compiled model, and its facts about a model's class, in cubind.

Loading a saved model skips tracing, and vLLM checks no guards. So the key is as wide as it can be:
the whole configuration, the model's modules, and all the code that is installed or loaded. All that
vLLM and Inductor write for a model goes into a folder named after that key, so that nothing which
was made under a narrower key can get into what is stored.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import glob
import importlib
import io
import json
import os
import re
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any

from . import client, inductor, inductor_key

MODULES = [
    "vllm.compilation.backends",
    "vllm.compilation.decorators",
    "vllm.model_executor.models.registry",
]
SYMBOLS = ["PyInit__C", "PyModExport__C"]
CACHE_VARIABLES = ["VLLM_CACHE_ROOT", "SGLANG_CACHE_DIR"]
_ADAPTER = client.Adapter("vllm", client.Kind.START, client.Code.HOST)

# Raise this when models that are already stored must be compiled again.
_KEY_VERSION = 1
# Compiling imports more of these than loading does. Each is keyed whole, or by its version.
_WHOLE_PACKAGES = inductor_key.COMPILER_PACKAGES | {"vllm"}
# Fields of the configuration that differ between equal starts: addresses, secrets and statistics.
_UNKEYED_FIELDS = re.compile(
    r"(instance|engine)_id|.*_(ip|port|port_list|addr)|hf_token|(local_)?cache_dir|traced_files"
    r"|.*compilation_time|static_forward_context|placement_group|ray_runtime_env"
    r"|assigned_physical_gpu_ids|numa_bind_.*"
)
# vLLM's key has these folders, which are under $HOME.
_UNKEYED_VARIABLES = ("VLLM_CONFIG_ROOT", "VLLM_XLA_CACHE_PATH")
# A line of a package's RECORD, and its first folder. Scripts and the installer's notes differ from
# one install to another, and bytecode has no digest.
_RECORDED_FILE = re.compile(
    rb"^((?!\.\./|bin/)(?![^/\n]*-info/)([^/,\n]+/?)[^,\n]*,sha.*)", re.MULTILINE
)
_QUOTED_VARIABLE = re.compile(rb"""["'](?!CUBIND_)([A-Z][A-Z0-9_]+)["']""")


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.readall()


def _digest_of(path: str) -> str:
    if path.endswith(".py"):
        return client.digest(_read(path))
    return client.file_digest(path)


@functools.cache
def _installed() -> tuple[dict[str, str], tuple[str, ...]]:
    """A digest of each installed package's list of files, and the top-level paths of the files."""
    digests, paths = {}, set()
    for folder in dict.fromkeys(map(os.path.abspath, sys.path)):
        for record in sorted(glob.glob(f"{glob.escape(folder)}/*.dist-info/RECORD")):
            lines = sorted(_RECORDED_FILE.findall(_read(record)))
            name = record.split("/")[-2].removesuffix(".dist-info")
            digests.setdefault(name, client.digest(b"".join(line for line, _ in lines)))
            paths |= {f"{folder}/{os.fsdecode(top)}" for top in {top for _, top in lines}}
    return digests, tuple(paths)


def _own_files(files: dict[str, str]) -> list[str]:
    """Those that no package has installed."""
    return [path for path in files.values() if not path.startswith(_installed()[1])]


@functools.cache
def _vllm_digest() -> str:
    root = os.path.dirname(sys.modules["vllm"].__file__ or "")
    paths = sorted(glob.glob(f"{glob.escape(root)}/**/*.py", recursive=True))
    return client.key_of([(path.removeprefix(root), _digest_of(path)) for path in paths])


def _loaded_files() -> dict[str, str]:
    """Each loaded module's file, but for the packages that are keyed whole."""
    files = {}
    for name, module in sorted(sys.modules.copy().items()):
        # Asking a lazy module for an attribute would import more.
        path = getattr(module, "__dict__", {}).get("__file__")
        is_whole = name.partition(".")[0] in _WHOLE_PACKAGES or name.startswith("_sysconfigdata")
        if not is_whole and isinstance(path, str) and os.path.isfile(path):
            files["__main__" if name == "__mp_main__" else name] = path
    return files


def _variables_named_in(paths: Iterable[str]) -> dict[str, str | None]:
    sources = (_read(path) for path in paths if path.endswith(".py"))
    names = {name.decode() for text in sources for name in _QUOTED_VARIABLE.findall(text)}
    return {name: os.environ.get(name) for name in sorted(names)}


def _code_parts(files: dict[str, str], model_packages: set[str]) -> dict[str, Any]:
    if "__main__" not in files:
        raise client.NotCached("the program is not a file")
    own = _own_files(files)
    models = [path for name, path in files.items() if name.partition(".")[0] in model_packages]
    factors = sys.modules["vllm.envs"].compile_factors()
    return {
        "version": [_KEY_VERSION, sys.version, _vllm_digest()],
        "installed packages": _installed()[0],
        # An installed library is not edited in place as a source is, and can be very large.
        "loaded code": {
            name: _digest_of(path) if path.endswith(".py") or path in own else os.path.getsize(path)
            for name, path in files.items()
        },
        "vLLM's variables": {k: v for k, v in factors.items() if k not in _UNKEYED_VARIABLES},
        "the program's variables": _variables_named_in(own + models),
    }


def _name_of(value: Any) -> str:
    named = value if hasattr(value, "__qualname__") else type(value)
    return f"{named.__module__}.{named.__qualname__}"


def _described(value: Any, depth: int) -> Any:
    """A value as JSON that is equal in equal starts. Below `depth`, an object is only its type."""
    torch = sys.modules["torch"]
    if value is None or isinstance(value, (int, float, str)):
        return value
    if isinstance(value, (enum.Enum, bytes, os.PathLike, torch.dtype, torch.device)):
        return str(value)
    if isinstance(value, torch.Tensor):
        strides = value.stride() if value.layout == torch.strided else None
        return [_name_of(type(value)), value.dtype, value.device, value.shape, strides]
    if type(value).__module__ == "numpy":
        return value.tolist() if hasattr(value, "tolist") else str(value)
    if isinstance(value, dict):
        keys = (one for one in value if not _UNKEYED_FIELDS.fullmatch(str(one)))
        return sorted(([_described(k, 0), _described(value[k], depth)] for k in keys), key=str)
    if isinstance(value, (list, tuple)):
        return [_described(one, depth) for one in value]
    if isinstance(value, (set, frozenset)):
        return sorted((_described(one, depth) for one in value), key=str)
    if isinstance(value, functools.partial):
        return _described([value.func, value.args, value.keywords], depth)
    if depth == 0 or hasattr(value, "__qualname__") or not hasattr(value, "__dict__"):
        return _name_of(value)
    return [_name_of(value), _described(vars(value), depth - 1)]


def _described_module(module: Any) -> list[Any]:
    """Tracing turns a module's attributes into constants. Some come from the checkpoint."""
    attributes = dict(vars(module))
    for name, value in attributes.items():
        # A hook's key is a counter.
        if name.endswith("_hooks") and isinstance(value, dict):
            attributes[name] = list(value.values())
    is_shallow = ("_modules", "vllm_config", "compilation_config", "_compiled_callable")
    return [_name_of(module)] + [
        (name, _described(value, 0 if name in is_shallow else 1))
        for name, value in sorted(attributes.items())
    ]


def _model_parts(model: Any, files: dict[str, str]) -> dict[str, Any]:
    torch, config = sys.modules["torch"], model.vllm_config
    inductor_key.check_version()
    inductor_key.check_no_collectives(config.compilation_config.inductor_compile_config)
    device = config.device_config.device_type
    if device not in ("cpu", "cuda"):
        raise client.NotCached(f"cubind does not know the device {device}")
    compiler = sys.modules["vllm.compilation.compiler_interface"]
    if not compiler.is_compile_cache_enabled(config.compilation_config.inductor_compile_config):
        raise client.NotCached("the program has turned off vLLM's cache")
    is_standalone = getattr(sys.modules["vllm.envs"], "VLLM_USE_STANDALONE_COMPILE", True)
    if config.compilation_config.backend != "inductor" or not is_standalone:
        raise client.NotCached("vLLM does not compile with Inductor's standalone_compile")
    own_key = getattr(config, "compile_factors", None) or config.compute_hash
    modules = list(model.modules())
    packages = {type(one).__module__.partition(".")[0] for one in modules}
    return {
        **inductor_key.settings(),
        "Triton": inductor_key.triton_settings(),
        **_code_parts(files, packages),
        "Inductor": _described(compiler.get_inductor_factors(), 2),
        "precision": [torch.backends.cuda.matmul.fp32_precision, torch.is_grad_enabled()],
        "vLLM's configuration": _described([own_key(), config], 8),
        "model": [_described_module(one) for one in modules],
        "hardware": inductor_key.processor()
        if device == "cpu"
        else [inductor_key.gpu(), torch.cuda.current_device()],
    }


class _SavedModel:
    """One rank's compiled model: vLLM's file `model`, and the folder `graphs` that it needs."""

    def __init__(self, model: Any, own_path: str) -> None:
        self._files = _loaded_files()
        self._name = type(model).__name__
        own_folder, rank, _ = own_path.rsplit("/", 2)
        self._key = {"rank": rank, **_model_parts(model, self._files)}
        self._root = f"{os.path.dirname(own_folder)}/{client.key_of(self._key)}"
        self.folder = f"{self._root}/{rank}"
        self.path = f"{self.folder}/model"
        self._request: client.Request | None = None
        if client.tunes_again():
            shutil.rmtree(self._root, ignore_errors=True)

    def prepare(self) -> None:
        """Fills the folder if it can, or leaves it empty."""
        os.makedirs(self._root, exist_ok=True)
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{self._root}/inductor_cache"
        if os.path.exists(self.path):
            if self._is_current(self._facts()):
                return
            shutil.rmtree(self._root)
            os.makedirs(self._root, exist_ok=True)
        self._request = client.Request(_ADAPTER, self._name, self._key)
        for variant in [] if client.tunes_again() else self._request.variants():
            with _ADAPTER.guard(self._request):
                if (files := self._request.fetch(variant)) and self._unpack(files["zip"]):
                    return

    def _facts(self) -> Any:
        return json.loads(_read(f"{self.folder}/facts.json"))

    def _is_current(self, facts: Any) -> bool:
        """Whether the code that the compile went on to load is still the same."""
        code, variables = facts["code"], facts["variables"]
        return all(os.path.isfile(one) and _digest_of(one) == code[one] for one in code) and all(
            os.environ.get(name) == value for name, value in variables.items()
        )

    def _unpack(self, data: memoryview) -> bool:
        archive = zipfile.ZipFile(io.BytesIO(data))
        if not self._is_current(json.loads(archive.read("facts.json"))):
            return False
        with tempfile.TemporaryDirectory(dir=self._root) as scratch:
            # Another job may share the folder, and takes it for whole once `model` is there.
            for entry in sorted(archive.infolist(), key=lambda one: one.filename == "model"):
                path = archive.extract(entry, scratch)
                place = self.folder + path.removeprefix(scratch)
                os.makedirs(os.path.dirname(place), exist_ok=True)
                os.replace(path, place)
        return True

    def loaded(self, is_whole: bool) -> None:
        if is_whole:
            if self._facts()["has switched ptxas"]:
                inductor.switch_ptxas()
            if self._request:
                self._request.close()
        elif os.path.exists(self.path):
            # vLLM would take the graphs from the folder again.
            shutil.rmtree(self._root, ignore_errors=True)
            self._request = self._request or client.Request(_ADAPTER, self._name, self._key)
            self._request.explain("vLLM could not load the saved model")

    def write_facts(self) -> None:
        later = {name: path for name, path in _loaded_files().items() if name not in self._files}
        facts = {
            "code": {path: _digest_of(path) for path in later.values()},
            "variables": _variables_named_in(_own_files(later)),
            "has switched ptxas": inductor.has_switched_ptxas(),
        }
        os.makedirs(self.folder, exist_ok=True)
        write = sys.modules["torch._inductor.codecache"].write_atomic
        write(f"{self.folder}/facts.json", json.dumps(facts))

    def store(self) -> None:
        request, self._request = self._request, None
        with request or client.Request(_ADAPTER, self._name, self._key) as request:
            if not os.path.exists(self.path):
                request.explain("vLLM could not save the model")
                return
            data = io.BytesIO()
            with zipfile.ZipFile(data, "w") as archive:
                for path in glob.glob(f"{glob.escape(self.folder)}/**", recursive=True):
                    if os.path.isfile(path):
                        archive.write(path, os.path.relpath(path, self.folder))
            request.store({"zip": data.getvalue()}, _digest_of(f"{self.folder}/facts.json"))


# The model that vLLM is loading or compiling.
_current_model: ContextVar[_SavedModel | None] = ContextVar("cubind_vllm_model", default=None)


def _save_through_cubind(kind: Any) -> None:
    plain = kind.save_aot_compiled_function

    def save_aot_compiled_function(model: Any) -> None:
        saved = _current_model.get()
        _current_model.set(None)
        is_ready = False
        with _ADAPTER.guard():
            if saved:
                saved.write_facts()
                model._aot_cache_dir, model._aot_compilation_path = saved.folder, saved.path
                is_ready = True
        plain(model)
        with _ADAPTER.guard():
            if saved and is_ready:
                saved.store()

    if plain.__module__ != __name__:
        kind.save_aot_compiled_function = save_aot_compiled_function


def _keep_models(decorators: Any) -> None:
    plain = decorators._try_load_aot_compiled_fn
    # vLLM compiles only the first of the modules that have one path, such as an encoder's blocks.
    models: dict[str, _SavedModel] = {}
    inductor.relocate_kernels(
        importlib.import_module("torch._inductor.triton_bundler").TritonBundler
    )

    def try_load(model: Any, own_path: str) -> Any:
        _current_model.set(None)
        with _ADAPTER.guard():
            _save_through_cubind(type(model))
            if own_path not in models:
                models[own_path] = _SavedModel(model, own_path)
            models[own_path].prepare()
            _current_model.set(models[own_path])
        saved = _current_model.get()
        function = plain(model, saved.path if saved else own_path)
        with _ADAPTER.guard():
            if saved:
                saved.loaded(function is not None)
        if function is not None:
            _current_model.set(None)
        return function

    decorators._try_load_aot_compiled_fn = try_load


def _keep_graphs_with_their_model(backends: Any) -> None:
    plain = backends.CompilerManager.initialize_cache

    def initialize_cache(
        self: Any, cache_dir: str, disable_cache: bool = False, prefix: str = ""
    ) -> None:
        if saved := _current_model.get():
            cache_dir = f"{saved.folder}/graphs/{prefix}"
            os.makedirs(cache_dir, exist_ok=True)
        plain(self, cache_dir, disable_cache, prefix)
        if saved and not os.path.exists(saved.path):
            self.cache.clear()  # Graphs go by their numbers, and these may be of other code.
        # The index has the absolute paths of the job that wrote it.
        for entry in self.cache.values() if saved else ():
            name, path = entry["graph_handle"]
            if os.path.basename(path) == name:
                entry["graph_handle"] = name, os.path.join(cache_dir, name)

    backends.CompilerManager.initialize_cache = initialize_cache


def _keep_model_facts(registry: Any) -> None:
    """Without them, vLLM imports the model in a new Python."""
    lazy = registry._LazyRegisteredModel
    plain_load, plain_save = lazy._load_modelinfo_from_cache, lazy._save_modelinfo_to_cache
    misses: dict[Any, tuple[str, client.Request]] = {}

    def load(model: Any, own_key: str) -> Any:
        with _ADAPTER.guard():
            # What another model's module imports is seen only by the new Python.
            if not model.module_name.startswith("vllm."):
                raise client.NotCached(f"the class {model.class_name} is not vLLM's own")
            platform = _name_of(sys.modules["vllm.platforms"].current_platform)
            parts = {"class": [model.module_name, platform], **_code_parts(_loaded_files(), set())}
            key = client.key_of(parts)
            if facts := plain_load(model, key):
                return facts
            request = client.Request(_ADAPTER, model.class_name, parts)
            with _ADAPTER.guard(request):
                if files := request.fetch():
                    facts = registry._ModelInfo(**json.loads(bytes(files["json"])))
                    request.close()
                    return facts
            misses[model] = key, request
            return None
        return plain_load(model, own_key)

    def save(model: Any, facts: Any, own_key: str) -> None:
        key, request = misses.pop(model, (own_key, None))
        with _ADAPTER.guard():
            if request:
                with request:
                    request.store({"json": json.dumps(dataclasses.asdict(facts)).encode()})
        plain_save(model, facts, key)

    lazy._load_modelinfo_from_cache, lazy._save_modelinfo_to_cache = load, save


def install(module: Any) -> None:
    changes = _keep_graphs_with_their_model, _keep_models, _keep_model_facts
    client.check_version("vLLM", sys.modules["vllm"].__version__, "0.26", "0.36")
    changes[MODULES.index(module.__name__)](module)
