"""An adapter for toy_framework.py, with one result of each kind."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from . import client

MODULES = ["toy_framework"]
SYMBOLS = ["toy_framework_init"]
CACHE_VARIABLES = ["TOY_CACHE_DIR"]

_ADAPTERS = {
    "kernel": client.Adapter("toy-kernel", client.Kind.COMPILE, client.Code.DEVICE),
    "graph": client.Adapter("toy-graph", client.Kind.GRAPH, client.Code.HOST),
    "model": client.Adapter("toy-model", client.Kind.START, client.Code.HOST),
    "tune": client.Adapter("toy-tuning", client.Kind.TUNING, client.Code.DEVICE),
}


def _kept(adapter: client.Adapter, make: Callable[[str, int], bytes]) -> Callable[..., bytes]:
    def fetch_or_make(source: str, size: int) -> bytes:
        """What was made for one size serves every smaller one, as a graph's guards may allow."""
        with client.Request(adapter, make.__name__, {"version": 1, "source": source}) as request:
            with adapter.guard(request):
                variant = next((one for one in request.variants() if int(one) >= size), str(size))
                if files := request.fetch(variant):
                    return bytes(files["bin"])
            result = make(source, size)
            with adapter.guard(request):
                request.store({"bin": result}, str(size))
            return result

    return fetch_or_make


def install(framework: Any) -> None:
    for name, adapter in _ADAPTERS.items():
        setattr(framework, name, _kept(adapter, getattr(framework, name)))
