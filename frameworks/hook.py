"""Installs each framework's adapter when the program imports that framework.

client/shim/preload/python_hook.cc runs this file as a script, perhaps more than once. It makes this
folder a package without changing sys.path, which programs pass on to their children.

An adapter is any other file here that has `install(module)`, and these lists of plain strings, each
of which starts a line. CMakeLists.txt gathers them for the shim, for `cubin` and for this file.
The last word of the file's name is the adapter's name in reports and in CUBIND_DISABLE.

MODULES          The modules that `install` is called with, each as soon as it has been imported.
SYMBOLS          What the framework looks up with dlsym before it compiles, such as the entry point
                 of its extension module. The shim runs this file when it sees one of them.
CACHE_VARIABLES  The variables that name the framework's own cache folders.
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


def _install(name: str, module: Any) -> None:
    try:
        client = importlib.import_module(f"{_PACKAGE}.client")
    except Exception:
        return  # Only the client can report.
    disabled = os.environ.get("CUBIND_DISABLE", "").lower().replace(",", " ").split()
    for file in _ADAPTERS[name]:
        adapter = client.Adapter(file.rpartition("_")[2])
        with adapter.guard():
            if adapter.name in disabled:
                raise client.NotCached("CUBIND_DISABLE names this adapter")
            importlib.import_module(f"{_PACKAGE}.{file}").install(module)


class _InstallingLoader:
    """Loads a module with its own loader, and then installs the adapters in it."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        name = module.__spec__.name
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _install(name, module)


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
                    spec.loader = _InstallingLoader(spec.loader)
                return spec
        return None


if _PACKAGE not in sys.modules:
    sys.modules[_PACKAGE] = types.ModuleType(_PACKAGE)
    sys.modules[_PACKAGE].__path__ = [os.path.dirname(__file__)]
    _ADAPTERS: dict[str, list[str]] = {}
    for _name, _adapter in importlib.import_module(f"{_PACKAGE}.declared").MODULES:
        _ADAPTERS.setdefault(_name, []).append(_adapter)
    sys.meta_path.insert(0, _Finder())
    # A framework that loads its library late has been imported already.
    for _name in _ADAPTERS.keys() & sys.modules.keys():
        _install(_name, sys.modules[_name])
