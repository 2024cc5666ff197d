"""Installs cubind_triton in any Python under `cubin run` that imports Triton.

Python imports this file as it starts, in the program and in all its children. So it imports little,
uses no recent syntax, and goes on to run the sitecustomize that it hides. Its folder stays on
sys.path, because Inductor makes its workers' PYTHONPATH from sys.path.
"""

import os
import sys

TYPE_CHECKING = False  # Importing `typing` would slow every start.
if TYPE_CHECKING:
    from typing import Any

_COMPILER = "triton.compiler.compiler"


class _InstallingLoader:
    """Loads Triton's compiler module with its own loader, and then installs the hook in it."""

    def __init__(self, loader: "Any") -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        try:
            import cubind_triton
        except (ImportError, SyntaxError):
            return  # The program changed sys.path, or this Python is too old for Triton 3.4.
        cubind_triton.install(module)


class _CompilerFinder:
    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name != _COMPILER:
            return None
        finders: Any = sys.meta_path
        for finder in finders[finders.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                spec.loader = _InstallingLoader(spec.loader)
                return spec
        return None


def _run_hidden_sitecustomize() -> None:
    # A plain import, because importing importlib's helpers would add milliseconds to every start.
    folder = os.path.dirname(__file__)
    if folder not in sys.path:
        return
    place = sys.path.index(folder)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    own = sys.modules.pop("sitecustomize", None)
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.path.insert(place, folder)
        if own is not None:
            sys.modules.setdefault("sitecustomize", own)


sys.meta_path.insert(0, _CompilerFinder())
_run_hidden_sitecustomize()
