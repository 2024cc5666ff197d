"""The steps that are the same for each adapter that wraps one call of a compiler."""

from __future__ import annotations

import abc
from collections.abc import Callable, Mapping
from typing import Any

from . import client


class Call(abc.ABC):
    """One call of a framework's compiler. Any of these methods may raise NotCached."""

    @abc.abstractmethod
    def name(self) -> str:
        """What reports call the result."""

    @abc.abstractmethod
    def key_parts(self) -> dict[str, Any]:
        """Everything that the result depends on, as JSON values."""

    @abc.abstractmethod
    def load(self, files: Mapping[str, memoryview]) -> Any:
        """Does what the call would have done. If it raises, the call must still be possible."""

    @abc.abstractmethod
    def save(self, result: Any) -> dict[str, bytes]:
        """The files that `load` needs."""


def _open(adapter: client.Adapter, call: Call) -> tuple[client.Request, bool]:
    """The call's request, and whether it has a key."""
    try:
        return client.Request(adapter, call.name(), call.key_parts()), True
    except client.NotCached as reason:
        request = client.Request(adapter, call.name(), {})
        request.explain(str(reason))
        return request, False


def serve(adapter: client.Adapter, call: Call, make: Callable[[], Any]) -> Any:
    """The stored result of `call`, or else that of `make`. Raises only what `make` raises."""
    request = None
    with adapter.guard():
        request, has_key = _open(adapter, call)
    if request is None:
        return make()
    with request:
        with adapter.guard(request):
            # A graph holds the choices of its compiler's autotuner.
            is_retuned = adapter.kind is client.Kind.GRAPH and client.tunes_again()
            if has_key and not is_retuned and (files := request.fetch()):
                return call.load(files)
        result = make()
        with adapter.guard(request):
            if has_key:
                request.store(call.save(result))
        return result
