"""Keeps what Inductor learns by timing: a kernel's best configuration, the times of max-autotune's
candidates, and whether to pad a matrix product.

Each result is first looked for in Inductor's folder, as without cubind.
"""

from __future__ import annotations

import functools
import json
import os
import sys
from collections.abc import Callable
from typing import Any

from . import client, inductor_key, machine

MODULES = [
    "torch._inductor.codecache",
    "torch._inductor.codegen.triton",
    "torch._inductor.fx_passes.pad_mm",
    "torch._inductor.runtime.autotune_cache",
]
SYMBOLS = ["PyInit__C", "PyModExport__C"]
CACHE_VARIABLES = ["TORCHINDUCTOR_CACHE_DIR"]
# Inductor writes a configuration's values into the Python source of a launcher.
_ADAPTER = client.Adapter("tuning", client.Kind.TUNING, client.Code.HOST)


def _fetch(name: str, key: Any) -> Any:
    """A miss is counted when its result is stored, which another process may do."""
    if client.tunes_again():
        return None
    with client.Request(_ADAPTER, name, key) as request:
        with _ADAPTER.guard(request):
            if files := request.fetch():
                return json.loads(bytes(files["json"]))
            request.close("unused")
    return None


def _store(name: str, key: Any, result: Any) -> None:
    with client.Request(_ADAPTER, name, key) as request:
        request.store({"json": json.dumps(result).encode()})


def _key_of_problem(problem: Any, device: Any = None) -> dict[str, Any]:
    torch, cache = sys.modules["torch"], sys.modules["torch._inductor.codecache"]
    is_gpu = torch.cuda.is_initialized() if device is None else device.type == "cuda"
    hardware = inductor_key.gpu(device) if is_gpu else inductor_key.processor()
    versions = [cache.torch_key().hex(), cache.CacheBase.get_system()["hash"]]
    return {"problem": problem, "hardware": hardware, "versions": versions}


def _name_the_gpu_in_kernels(module: Any) -> None:
    """A best configuration is keyed by its kernel's source, in workers that must not start CUDA."""
    plain = module.TritonKernel.inductor_meta_common.__func__

    def inductor_meta_common(cls: Any) -> Any:
        meta = plain(cls)
        with _ADAPTER.guard():
            device = getattr(module.V.graph, "current_device", None)
            if sys.modules["torch"].cuda.is_initialized() and getattr(device, "type", "") != "cpu":
                meta["tuned_for"] = inductor_key.gpu(device)
        return meta

    module.TritonKernel.inductor_meta_common = classmethod(inductor_meta_common)


def _key_of_kernel(cache: Any) -> Any:
    """None for a kernel that is left alone."""
    meta = getattr(cache, "cubind_kernel", None)
    if not meta or not cache.local_cache:
        return None
    # A user's kernel may wait for its copies on other ranks, which must then all time it.
    if meta["is_users"] and machine.has_several_ranks():
        raise client.NotCached("ranks may tune a user's kernel together")
    source = os.path.basename(cache.local_cache[1])
    return {"source": source, "hardware": meta["gpu"], "Triton": meta["triton"]}


def _keep_best_configurations(module: Any) -> None:
    caches = module.AutotuneCache
    plain_create, plain_read, plain_save = caches.create, caches._read, caches.save

    def create(meta: Any, *args: Any, **kwargs: Any) -> Any:
        cache = plain_create(meta, *args, **kwargs)
        if cache and "tuned_for" in meta:
            is_users = meta.get("grid_type") in ("FixedGrid", "PrecomputedGrid")
            cache.cubind_kernel = {
                "gpu": meta["tuned_for"],
                "triton": meta.get("backend_hash"),
                "is_users": is_users and not meta.get("kernel_name", "").startswith("triton_"),
            }
        return cache

    def read(cache: Any) -> Any:
        best = plain_read(cache)
        with _ADAPTER.guard():
            key = _key_of_kernel(cache)
            if key and client.tunes_again():
                return None
            if key and best is None and (stored := _fetch("kernel", key)):
                if not {"configs_hash", "num_stages", "num_warps"} <= stored.keys():
                    raise ValueError("a stored configuration is incomplete")
                cache.local_cache[0].put(cache.local_cache[1], stored)
                return plain_read(cache)
        return best

    # A pickled kernel holds this method by its name.
    @functools.wraps(plain_save)
    def save(cache: Any, *args: Any, **kwargs: Any) -> None:
        plain_save(cache, *args, **kwargs)
        with _ADAPTER.guard():
            if key := _key_of_kernel(cache):
                with open(cache.local_cache[1], "rb") as file:
                    _store("kernel", key, json.load(file))

    caches.create, caches._read, caches.save = staticmethod(create), read, save


def _key_of_choices(choices: Any, *problem: Any) -> dict[str, Any]:
    if machine.has_several_ranks():
        inductor_key.check_no_collectives()
        if any(type(one).__name__ == "SubgraphChoiceCaller" for one in choices):
            raise client.NotCached("ranks may time a subgraph together")
    matmul = sys.modules["torch"].backends.cuda.matmul
    return _key_of_problem(problem, choices[0].layout.device) | {
        "candidates": [one.hash_key() for one in choices],
        "settings": {"precision": matmul.fp32_precision, **inductor_key.settings()},
    }


def _keep_timings(module: Any) -> None:
    plain = module.PersistentCache.lookup

    def lookup(
        self: Any, choices: Any, op: str, inputs: str, benchmark: Any, hint_override: Any = None
    ) -> Any:
        def ask(timer: Callable[[Any], Any] | None) -> Any:
            return plain(self, choices, op, inputs, timer, hint_override)

        if client.tunes_again():
            timings = {}
        elif len(timings := ask(None)) == len(choices):
            return timings
        key = None
        with _ADAPTER.guard():
            if module.config.autotune_local_cache:
                key = _key_of_choices(choices, op, inputs, hint_override)
            # Inductor asks without `benchmark` first, and compiles no candidate if that hits.
            if key and (stored := _fetch(op, key)):
                known = {one: float(stored[place]) for place, one in enumerate(choices)}
                return ask(lambda _: known)
        if benchmark is None:
            return timings
        timings = benchmark(choices)
        ask(lambda _: timings)
        with _ADAPTER.guard():
            if key:
                _store(op, key, [timings[one] for one in choices])
        return timings

    module.PersistentCache.lookup = lookup


def _keep_padding(module: Any) -> None:
    """The decision changes the graph before Inductor keys it, so chance would make graphs miss."""
    plain_get, plain_set = module.get_cached_should_pad, module.set_cached_should_pad

    def get_cached_should_pad(problem: str) -> Any:
        decision = None if client.tunes_again() else plain_get(problem)
        with _ADAPTER.guard():
            if decision is None and (stored := _fetch("padding", _key_of_problem(problem))):
                plain_set(problem, decision := bool(stored[0]))
        return decision

    def set_cached_should_pad(problem: str, decision: bool) -> None:
        plain_set(problem, decision)
        with _ADAPTER.guard():
            _store("padding", _key_of_problem(problem), [bool(decision)])

    module.get_cached_should_pad = get_cached_should_pad
    module.set_cached_should_pad = set_cached_should_pad


def install(module: Any) -> None:
    changes = _keep_timings, _name_the_gpu_in_kernels, _keep_padding, _keep_best_configurations
    with _ADAPTER.guard():
        inductor_key.check_version()
        changes[MODULES.index(module.__name__)](module)
