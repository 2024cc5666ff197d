"""Installs each framework's adapter when the program imports that framework.

client/shim/preload/python_hook.cc runs this file as a script, perhaps more than once. It makes this
folder a package without changing sys.path, which programs pass on to their children.
"""

from __future__ import annotations

import importlib
import os
import sys
import types

TYPE_CHECKING = False  # Importing `typing` would slow each start that sitecustomize.py is part of.
if TYPE_CHECKING:
    from typing import Any

_PACKAGE = "cubind_frameworks"
# For each module that an adapter changes: the adapter, whose `install` takes that module.
_ADAPTERS = {"triton.compiler.compiler": "triton"}


def _install(module: Any, adapter: str) -> None:
    try:
        client = importlib.import_module(f"{_PACKAGE}.client")
    except Exception:
        return  # Only the client can warn without the risk of a signal.
    try:
        importlib.import_module(f"{_PACKAGE}.{adapter}").install(module)
    except Exception as error:
        reason = f"this version of {adapter} is not supported: {client.cause_of(error)}"
        client.tally_skipped(adapter, reason)
        client.warn_once(adapter, reason)


class _InstallingLoader:
    """Loads a module with its own loader, and then installs an adapter in it."""

    def __init__(self, loader: Any, adapter: str) -> None:
        self._loader = loader
        self._adapter = adapter

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _install(module, self._adapter)


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _ADAPTERS:
            return None
        finders: Any = sys.meta_path
        # A finder that the program has put around this one hides it from the list.
        for finder in finders[finders.index(self) + 1 :] if self in finders else []:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _InstallingLoader(spec.loader, _ADAPTERS[name])
                return spec
        return None


if _PACKAGE not in sys.modules:
    sys.modules[_PACKAGE] = types.ModuleType(_PACKAGE)
    sys.modules[_PACKAGE].__path__ = [os.path.dirname(__file__)]
    sys.meta_path.insert(0, _Finder())
