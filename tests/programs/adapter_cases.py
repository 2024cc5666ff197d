"""Runs the cases of a framework's job, many in one process, and prints what each gave.

An argument is `CASE` or `CASE:WORD`, and calls the job's function of that name with the word.
"""

import json
import os
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any
from unittest import mock


class Spy:
    """Counts the real compiles that pass through an adapter. It can slow them, or damage them."""

    def __init__(self) -> None:
        self.compiles = 0
        self.delay = 0.0
        self.damage: dict[str, bytes] = {}
        reuse: Any = sys.modules.get("cubind_frameworks.reuse")
        if reuse:
            self._serve, reuse.serve = reuse.serve, self._serve_and_count

    def _serve_and_count(self, adapter: Any, call: Any, make: Callable[[], Any]) -> Any:
        def counted() -> Any:
            self.compiles += 1
            time.sleep(self.delay)
            return make()

        if self.damage:
            call.save = lambda _: self.damage
        return self._serve(adapter, call, counted)


def rubbish_stored(suffix: str, data: bytes = b"rubbish") -> Any:
    """While this context lasts, adapters store `data` as their only file."""
    requests = sys.modules["cubind_frameworks.client"].Request
    plain = requests.store
    return mock.patch.object(
        requests, "store", lambda self, _, *variant, **__: plain(self, {suffix: data}, *variant)
    )


def run_ranks(spy: Spy, case: Callable[[], Any], addresses: list[str]) -> list[Any]:
    """Forks one rank for each daemon's address. A compile lasts until all have started."""
    spy.delay = 1
    pipes = []
    for address in addresses:
        reader, writer = os.pipe()
        if os.fork() == 0:
            try:
                os.environ["CUBIND_ADDRESS"] = address
                os.write(writer, json.dumps([case(), spy.compiles]).encode())
            finally:
                os._exit(0)
        os.close(writer)
        pipes.append(reader)
    return [json.loads(os.read(reader, 65536)) for reader in pipes]


def run_cases(spy: Spy, cases: Mapping[str, Any]) -> None:
    rows = {}
    for argument in sys.argv[1:]:
        name, *words = argument.split(":", 1)
        spy.compiles, spy.damage = 0, {}
        try:
            result = cases[name](*words)
        except Exception as error:
            result = f"{type(error).__name__}: {error}"
        rows[argument] = {"result": result, "compiles": spy.compiles}
    print(json.dumps(rows))
