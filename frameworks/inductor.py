"""Keeps the entries of Inductor's graph cache and of AOTAutograd's in cubind.

PyTorch's key is replaced by a wider one, which Inductor's own folder then uses too. Its ending
says what may be done with its entries, because an entry of AOTAutograd finds its graphs by key
alone. A graph that no key covers keeps PyTorch's key, and never leaves the folder.
"""

from __future__ import annotations

import functools
import os
import pickle
import re
import shutil
import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from . import client, inductor_backward, inductor_key

MODULES = [
    "torch._inductor.codecache",
    "torch._functorch._aot_autograd.autograd_cache",
    "torch._inductor.lowering",
    "torch._inductor.triton_bundler",
]
SYMBOLS = ["PyInit__C", "PyModExport__C"]
CACHE_VARIABLES = ["TORCHINDUCTOR_CACHE_DIR"]
_ADAPTER = client.Adapter("inductor", client.Kind.GRAPH, client.Code.HOST)

# Raise this when graphs that are already stored must be compiled again.
_KEY_VERSION = 1
_SHARED = "-shared"
# A key that is incomplete matches in no other process. AOTAutograd's cache is not simply bypassed,
# since a program may ask for the entry, as `standalone_compile` does.
_ONCE = f"-{os.urandom(8).hex()}"

# How PyTorch describes a part of its key: a digest, a name and a value.
_KEY_LINE = re.compile(r"\[(\w+)] ([^:]+):")

# The entry that PyTorch is saving, as opposed to one that a program loads into the folder.
_saved_entry: ContextVar[Any] = ContextVar("cubind_inductor_entry", default=None)
# The parts of each shared key that this process has made, for `cubin explain`.
_parts_by_key: dict[str, dict[str, Any]] = {}
# For each key that is PyTorch's own, why.
_reasons_by_key: dict[str, str] = {}
# Whether vllm.py keeps the graphs that are being compiled, as parts of a model.
is_inside_saved_model = ContextVar("cubind_inductor_inside_model", default=False)


def _graph_parts(graph: Any, inputs: Any, *_: Any) -> dict[str, Any] | None:
    # A backward graph may overwrite the saved tensors that nothing else will need.
    donated = sys.modules["torch._inductor.utils"].get_donated_idxs()
    return inductor_key.graph_parts(graph, inputs) | {"donated buffers": donated}


def _autograd_parts(graph: Any, inputs: Any, aot_config: Any, *_: Any) -> dict[str, Any] | None:
    """None if only tracing can tell what the graph does."""
    if isinstance(graph, sys.modules["torch._dynamo.utils"].GmWrapper):
        graph = graph.gm
    parts = inductor_key.graph_parts(graph, inputs)
    for reason in inductor_key.reasons_to_trace(graph, inputs, aot_config):
        _ADAPTER.skip(f"AOTAutograd traces again, because {reason}")
        return None
    return parts | {
        "decompositions": sorted(map(str, aot_config.decompositions or ())),
        "static inputs": aot_config.static_input_indices,
    }


def _widened(plain: Callable[..., Any], more_parts: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(plain)
    def make_key(*args: Any, **kwargs: Any) -> Any:
        key, lines = plain(*args, **kwargs)
        if is_inside_saved_model.get():
            return key, lines
        with _ADAPTER.guard():
            try:
                parts = more_parts(*args)
            except client.NotCached as reason:
                _reasons_by_key[key] = str(reason)
                return key, lines
            if parts is None:
                return key + _ONCE, lines
            own = {found[2]: found[1] for found in map(_KEY_LINE.match, lines) if found} or key
            key = f"{key}-{client.key_of([_KEY_VERSION, parts])[:32]}{_SHARED}"
            _parts_by_key[key] = {"PyTorch's key": own, **parts}
        return key, lines

    return make_key


def has_switched_ptxas() -> bool:
    folder = os.path.dirname(sys.modules["torch"].__file__ or "")
    return os.environ.get("TRITON_PTXAS_PATH") == os.path.join(folder, "bin", "ptxas")


def switch_ptxas() -> None:
    """PyTorch does this when it compiles a kernel. The program's kernels meet that ptxas too."""
    sys.modules["torch._inductor.runtime.compile_tasks"]._set_triton_ptxas_path()


class _SharedCache:
    """Puts cubind behind the folder of one of PyTorch's classes of cache."""

    def __init__(self, cache: Any, name: str, save: str) -> None:
        self._cache, self._name = cache, name
        self._plain_find, self._plain_save = cache.find_guarded_entry, getattr(cache, save)
        self._plain_write = cache._write_to_local_cache
        # Each is open from its miss until its entry is saved, so that it times the compile.
        self._misses: dict[str, client.Request] = {}
        self._retuned: set[str] = set()
        self._forward_settings: dict[str, inductor_backward.ForwardSettings] = {}
        cache.find_guarded_entry, cache._write_to_local_cache = self._find, self._write
        setattr(cache, save, self._save)

    def _request(self, key: str) -> client.Request:
        return client.Request(_ADAPTER, self._name, _parts_by_key.get(key, {}), key)

    def _find(self, key: str, local: bool, remote: Any, holds: Any, hints: Any) -> Any:
        is_shared = local and key.endswith(_SHARED)
        # An entry holds the choices of max-autotune.
        is_retuned = is_shared and client.tunes_again()
        if is_retuned and key not in self._retuned:
            self._retuned.add(key)
            shutil.rmtree(self._cache._get_tmp_dir_for_key(key), ignore_errors=True)
        found = self._plain_find(key, local, remote, holds, hints)
        if found[0] is None and is_shared and not is_retuned:
            with _ADAPTER.guard():
                if self._fetch(key, lambda guards: not guards or holds(guards, hints)):
                    found = self._plain_find(key, local, remote, holds, hints)
        if is_shared and self._name == "autograd" and not self._prepare_backward(key, found[0]):
            return None, None, found[2] | {"cache_status_detailed": "miss"}
        with _ADAPTER.guard():
            if found[0] is None and self._name == "graph" and key in _reasons_by_key:
                self._leave_alone(key)
        return found

    def _prepare_backward(self, key: str, entry: Any) -> bool:
        """Notes the settings, and adapts the entry that was found, if any. False if that fails."""
        with _ADAPTER.guard():
            settings = self._forward_settings[key] = inductor_backward.ForwardSettings()
            if entry is not None:
                inductor_backward.adapt(entry, settings, _ADAPTER)
            return True
        return False

    def _leave_alone(self, key: str) -> None:
        """Times a compile that is not kept."""
        if earlier := self._misses.get(key):
            earlier.close("failed")
        self._misses[key] = self._request(key)

    def _fetch(self, key: str, fits: Callable[[str], bool]) -> bool:
        request = self._request(key)
        for variant in request.variants():
            with _ADAPTER.guard(request):
                files = request.fetch(variant)
                if files and fits(pickle.loads(files["entry"]).guards_expr):
                    self._plain_write(key, bytes(files["entry"]))
                    if "ptxas" in files:
                        switch_ptxas()
                    request.close()
                    return True
        # AOTAutograd saves only after the backward pass, if ever, and takes little time itself.
        if self._name == "autograd" or self._misses.setdefault(key, request) is not request:
            request.close("unused")
        return False

    def _save(self, key: str, entry: Any, *args: Any, **kwargs: Any) -> Any:
        token = _saved_entry.set(entry)
        try:
            return self._plain_save(key, entry, *args, **kwargs)
        finally:
            _saved_entry.reset(token)
            if request := self._misses.pop(key, None):
                request.explain(_reasons_by_key.get(key, "PyTorch cannot save this graph"))
                request.close()

    def _key_covers_backward(self, key: str) -> bool:
        with _ADAPTER.guard():
            return not self._forward_settings[key].have_changed()
        return False

    def _write(self, key: str, content: bytes) -> None:
        entry = _saved_entry.get()
        if entry is not None and key.endswith(_ONCE):
            return
        if entry is not None and key.endswith(_SHARED):
            if self._name == "autograd" and not self._key_covers_backward(key):
                return
            files = {"entry": content} | ({"ptxas": b"switched"} if has_switched_ptxas() else {})
            with _ADAPTER.guard():
                request = self._misses.pop(key, None)
                # A hit builds the C++ kernels again, so it must not count their time as saved.
                if request and "async_compile.cpp" in getattr(entry, "source_code", ""):
                    request.close("unused")
                    request = None
                with request or self._request(key) as request:
                    request.store(files, client.key_of(entry.guards_expr))
        self._plain_write(key, content)


def _moved(path: str) -> str:
    return os.path.join(sys.modules["torch._inductor.codecache"].cache_dir(), *path.split("/")[-2:])


def relocate_kernels(bundler: Any) -> None:
    """A kernel in an entry keeps its tuning result in the folder of the job that made it.

    This points it to the present folder. The other may be absent, or not the user's to write.
    """
    plain = bundler.load_autotuners

    def load_autotuners(autotuners: Any) -> Any:
        with _ADAPTER.guard():
            for kernel in (one.kernel for one in autotuners or ()):
                kernel.filename = kernel.filename and _moved(kernel.filename)
                cache: Any = getattr(kernel.save_cache_hook, "__self__", None)
                if getattr(cache, "local_cache", None):
                    cache.local_cache = cache.local_cache[0], _moved(cache.local_cache[1])
        return plain(autotuners)

    bundler.load_autotuners = load_autotuners


def install(module: Any) -> None:
    with _ADAPTER.guard():
        inductor_key.check_version()
        if module.__name__.endswith("codecache"):
            _SharedCache(module.FxGraphCache, "graph", "_save_graph")
            module.compiled_fx_graph_hash = _widened(module.compiled_fx_graph_hash, _graph_parts)
        elif module.__name__.endswith("autograd_cache"):
            _SharedCache(module.AOTAutogradCache, "autograd", "save")
            module.autograd_cache_key = _widened(module.autograd_cache_key, _autograd_parts)
        elif module.__name__.endswith("lowering"):
            inductor_key.note_own_fallbacks(module)
        else:
            relocate_kernels(module.TritonBundler)
