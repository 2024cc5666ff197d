"""Loads the hook without the shim, in each Python whose PYTHONPATH has lib/cubind/triton-hook.

Every such Python imports this file as it starts, Python 2 included. So it uses no recent syntax,
imports little, and goes on to run the sitecustomize that it hides.
"""

import os
import sys

_folder = os.path.dirname(__file__)

if sys.version_info >= (3, 9):  # noqa: UP036
    _hook = os.path.join(os.path.dirname(os.path.realpath(_folder)), "frameworks", "hook.py")
    try:
        with open(_hook, "rb") as _file:
            exec(compile(_file.read(), _hook, "exec"), {"__file__": _hook})
    except Exception:
        pass  # The program runs as it does without cubind.

if _folder in sys.path:
    _place = sys.path.index(_folder)
    sys.path[:] = [_entry for _entry in sys.path if _entry != _folder]
    _own = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as _error:
        # Python 2 names no module here, and ignores any ImportError of a sitecustomize.
        if getattr(_error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        # The folder goes back, because Inductor makes its workers' PYTHONPATH from sys.path.
        sys.path.insert(_place, _folder)
        sys.modules.setdefault("sitecustomize", _own)
