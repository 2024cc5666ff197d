"""Keeps vLLM's compiled model, and its facts about a model's class, in cubind.

All that vLLM and Inductor write for a model goes into a folder named after the key of vllm_key.py,
so that nothing which was made under a narrower key can get into what is stored.
"""

from __future__ import annotations

import dataclasses
import glob
import importlib
import io
import json
import os
import shutil
import sys
import tempfile
import zipfile
from contextvars import ContextVar
from typing import Any

from . import client, inductor, vllm_key

MODULES = [
    "vllm.compilation.backends",
    "vllm.compilation.decorators",
    "vllm.model_executor.models.registry",
]
SYMBOLS = ["PyInit__C", "PyModExport__C"]
CACHE_VARIABLES = ["VLLM_CACHE_ROOT", "SGLANG_CACHE_DIR"]
_ADAPTER = client.Adapter("vllm", client.Kind.START, client.Code.HOST)


class _SavedModel:
    """One rank's compiled model: vLLM's file `model`, and the folder `graphs` that it needs."""

    def __init__(self, model: Any, own_path: str, arguments: Any) -> None:
        self._files = vllm_key.loaded_files()
        self._name = type(model).__name__
        own_folder, rank, _ = own_path.rsplit("/", 2)
        self._key = {"rank": rank, **vllm_key.model_parts(model, self._files, arguments)}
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
        return json.loads(client.read_file(f"{self.folder}/facts.json"))

    def _is_current(self, facts: Any) -> bool:
        return vllm_key.facts_hold(facts, self._files)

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

    def write_facts(self, model: Any) -> None:
        facts = vllm_key.facts_of_compile(model, self._files)
        facts["has switched ptxas"] = inductor.has_switched_ptxas()
        os.makedirs(self.folder, exist_ok=True)
        write = sys.modules["torch._inductor.codecache"].write_atomic
        write(f"{self.folder}/facts.json", json.dumps(facts, sort_keys=True))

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
            variant = client.file_digest(f"{self.folder}/facts.json")
            request.store({"zip": data.getvalue()}, variant, traced=self._facts())


# The model that vLLM is loading or compiling.
_current_model: ContextVar[_SavedModel | None] = ContextVar("cubind_vllm_model", default=None)


def _set_current(model: _SavedModel | None) -> None:
    _current_model.set(model)
    inductor.is_inside_saved_model.set(model is not None)


def _save_through_cubind(kind: Any) -> None:
    plain = kind.save_aot_compiled_function

    def save_aot_compiled_function(model: Any) -> None:
        saved = _current_model.get()
        _set_current(None)
        is_ready = False
        with _ADAPTER.guard():
            if saved:
                saved.write_facts(model)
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
        _set_current(None)
        with _ADAPTER.guard():
            _save_through_cubind(type(model))
            if own_path not in models:
                call = sys._getframe(1).f_locals
                models[own_path] = _SavedModel(model, own_path, [call["args"], call["kwargs"]])
            models[own_path].prepare()
            _set_current(models[own_path])
        saved = _current_model.get()
        function = plain(model, saved.path if saved else own_path)
        with _ADAPTER.guard():
            if saved:
                saved.loaded(function is not None)
        if function is not None:
            _set_current(None)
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
            platform = vllm_key.name_of(sys.modules["vllm.platforms"].current_platform)
            parts = {
                "class": [model.module_name, platform],
                **vllm_key.code_parts(vllm_key.loaded_files(), set()),
            }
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
