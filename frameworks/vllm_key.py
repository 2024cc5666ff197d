"""The key of vLLM's saved model, and the facts that only its compile can tell.

Loading a saved model skips tracing, and vLLM checks no guards. So the key is as wide as it can be:
the whole configuration, the model's modules, and all the code that is installed or loaded.
"""

from __future__ import annotations

import argparse
import enum
import functools
import glob
import importlib.util
import os
import re
import sys
import types
from collections.abc import Iterable
from typing import Any

from . import client, inductor_key

# Raise this when models that are already stored must be compiled again.
_KEY_VERSION = 1
# Compiling imports more of these than loading does. Each is keyed whole, or by its version.
_WHOLE_PACKAGES = inductor_key.COMPILER_PACKAGES | {"vllm"}
# Fields of the configuration that differ between equal starts: addresses, secrets and statistics.
_UNKEYED_FIELDS = re.compile(
    r"(instance|engine)_id|.*_(ip|port|port_list|addr)|hf_token|(local_)?cache_dir|traced_files"
    r"|.*compilation_time|static_forward_context|placement_group|ray_runtime_env"
    r"|assigned_physical_gpu_ids|numa_bind_.*"
)
# vLLM's key has these folders, which are under $HOME.
_UNKEYED_VARIABLES = ("VLLM_CONFIG_ROOT", "VLLM_XLA_CACHE_PATH")
# A line of a package's RECORD, and its first folder. Scripts and the installer's notes differ from
# one install to another, and bytecode has no digest.
_RECORDED_FILE = re.compile(
    rb"^((?!\.\./|bin/)(?![^/\n]*-info/)([^/,\n]+/?)[^,\n]*,sha.*)", re.MULTILINE
)
# Triton builds its launchers into its cache, from sources that its version decides.
_BUILT_BY_TRITON = re.compile(r".*/[A-Z2-7]{52}/[^/]+\.so")
_QUOTED_VARIABLE = re.compile(rb"""["'](?!CUBIND_)([A-Z][A-Z0-9_]+)["']""")


def _digest_of(path: str) -> str:
    if path.endswith(".py"):
        return client.digest(client.read_file(path))
    return client.file_digest(path)


@functools.cache
def _installed() -> tuple[dict[str, str], tuple[str, ...]]:
    """A digest of each installed package's list of files, and the top-level paths of the files."""
    digests, paths = dict[str, str](), set[str]()
    for folder in dict.fromkeys(map(os.path.abspath, sys.path)):
        for record in sorted(glob.glob(f"{glob.escape(folder)}/*.dist-info/RECORD")):
            lines = sorted(_RECORDED_FILE.findall(client.read_file(record)))
            name = record.split("/")[-2].removesuffix(".dist-info")
            digests.setdefault(name, client.digest(b"".join(line for line, _ in lines)))
            paths |= {f"{folder}/{os.fsdecode(top)}" for top in {top for _, top in lines}}
    return digests, tuple(paths)


def _is_own_file(path: str) -> bool:
    """Whether neither Python nor a package has installed it."""
    return not path.startswith(_installed()[1]) and os.path.dirname(path) != os.path.dirname(
        os.__file__
    )


@functools.cache
def _vllm_digest() -> str:
    root = os.path.dirname(sys.modules["vllm"].__file__ or "")
    paths = sorted(glob.glob(f"{glob.escape(root)}/**/*.py", recursive=True))
    return client.key_of([(path.removeprefix(root), _digest_of(path)) for path in paths])


def loaded_files() -> dict[str, str]:
    """Each loaded module's file, but for the packages that are keyed whole."""
    files = {}
    for name, module in sorted(sys.modules.copy().items()):
        # Asking a lazy module for an attribute would import more.
        path = getattr(module, "__dict__", {}).get("__file__")
        is_whole = name.partition(".")[0] in _WHOLE_PACKAGES or name.startswith("_sysconfigdata")
        if is_whole or not isinstance(path, str) or _BUILT_BY_TRITON.fullmatch(path):
            continue
        if os.path.isfile(path):
            files["__main__" if name == "__mp_main__" else name] = path
    return files


def _variables_named_in(paths: Iterable[str]) -> dict[str, str | None]:
    sources = (client.read_file(path) for path in paths if path.endswith(".py"))
    names = {name.decode() for text in sources for name in _QUOTED_VARIABLE.findall(text)}
    return {name: os.environ.get(name) for name in sorted(names)}


def code_parts(files: dict[str, str], model_packages: set[str]) -> dict[str, Any]:
    if "__main__" not in files:
        raise client.NotCached("the program is not a file")
    own = [*filter(_is_own_file, files.values())]
    models = [path for name, path in files.items() if name.partition(".")[0] in model_packages]
    factors = sys.modules["vllm.envs"].compile_factors()
    return {
        "version": [_KEY_VERSION, sys.version, _vllm_digest()],
        "installed packages": _installed()[0],
        # An installed library is not edited in place as a source is, and can be very large.
        "loaded code": {
            name: _digest_of(path) if path.endswith(".py") or path in own else os.path.getsize(path)
            for name, path in files.items()
        },
        "vLLM's variables": {k: v for k, v in factors.items() if k not in _UNKEYED_VARIABLES},
        "the program's variables": _variables_named_in(own + models),
    }


def name_of(value: Any) -> str:
    named = value if hasattr(value, "__qualname__") else type(value)
    return f"{named.__module__}.{named.__qualname__}"


def _is_own(module_name: Any) -> bool:
    """Whether the module is the program's, and not Python's or an installed package's."""
    path = getattr(sys.modules.get(str(module_name)), "__dict__", {}).get("__file__")
    is_whole = str(module_name).partition(".")[0] in _WHOLE_PACKAGES
    return not is_whole and isinstance(path, str) and _is_own_file(path)


def _described_function(function: Any, inside: tuple[int, ...]) -> Any:
    cells = [one.cell_contents for one in function.__closure__ or () if one != types.CellType()]
    values = [cells, function.__defaults__, function.__kwdefaults__]
    line = function.__code__.co_firstlineno
    return [name_of(function), line, _described(values, 0, _is_own(function.__module__), inside)]


def _described(value: Any, depth: int, is_own: bool = False, inside: tuple[int, ...] = ()) -> Any:
    """A value as JSON that is equal in equal starts.

    Below `depth`, a package's object is only its type, since it may hold addresses and counters.
    What `is_own` belongs to the program, and counts whole. `inside` has the ids of what holds it.
    """
    torch, kind = sys.modules["torch"], type(value)
    if value is None or isinstance(value, (int, float, str)):
        return value
    if isinstance(
        value, (enum.Enum, bytes, complex, range, os.PathLike, torch.dtype, torch.device)
    ):
        return str(value)
    if isinstance(value, torch.Tensor):
        strides = value.stride() if value.layout == torch.strided else None
        return [name_of(kind), str([value.dtype, value.device, value.shape, strides])]
    if kind.__module__ == "numpy":
        return value.tolist() if hasattr(value, "tolist") else str(value)
    if id(value) in inside:
        return inside.index(id(value))
    inside = (*inside, id(value))
    describe = functools.partial(_described, depth=depth, is_own=is_own, inside=inside)
    if isinstance(value, dict):
        keys = [one for one in value if is_own or not _UNKEYED_FIELDS.fullmatch(str(one))]
        items = [[_described(one, 0), describe(value[one])] for one in keys]
        # A package may fill a dictionary from a set, whose order is another in each process.
        return items if is_own else sorted(items, key=str)
    if isinstance(value, (list, tuple)):
        return [describe(one) for one in value]
    if isinstance(value, (set, frozenset)):
        return sorted(map(describe, value), key=str)
    if isinstance(value, slice):
        return ["slice", describe([value.start, value.stop, value.step])]
    if isinstance(value, functools.partial):
        return describe([value.func, value.args, value.keywords])
    if kind is types.FunctionType:
        return _described_function(value, inside)
    if hasattr(value, "__qualname__") or isinstance(value, (types.ModuleType, torch.nn.Module)):
        return name_of(value)
    fields = {name: getattr(value, name, None) for name in getattr(kind, "__slots__", ())}
    fields.update(getattr(value, "__dict__", {}))
    if kind in (types.SimpleNamespace, argparse.Namespace) or _is_own(kind.__module__):
        return [name_of(value), _described(fields, depth, True, inside)]
    return [name_of(value), depth and _described(fields, depth - 1, False, inside)]


def _described_module(module: Any) -> list[Any]:
    """Tracing turns a module's attributes into constants. Some come from the checkpoint."""
    attributes, is_own = dict(vars(module)), _is_own(type(module).__module__)
    for name, value in attributes.items():
        # A hook's key is a counter.
        if name.endswith("_hooks") and isinstance(value, dict):
            attributes[name] = list(value.values())
    is_shallow = ("_modules", "vllm_config", "compilation_config", "_compiled_callable")
    return [name_of(module)] + [
        (name, _described(value, 0 if name in is_shallow else 1, is_own and name not in is_shallow))
        for name, value in sorted(attributes.items())
    ]


def model_parts(model: Any, files: dict[str, str], arguments: Any) -> dict[str, Any]:
    torch, config = sys.modules["torch"], model.vllm_config
    inductor_key.check_version()
    inductor_key.check_no_collectives(config.compilation_config.inductor_compile_config)
    device = config.device_config.device_type
    if device not in ("cpu", "cuda"):
        raise client.NotCached(f"cubind does not know the device {device}")
    compiler = sys.modules["vllm.compilation.compiler_interface"]
    if not compiler.is_compile_cache_enabled(config.compilation_config.inductor_compile_config):
        raise client.NotCached("the program has turned off vLLM's cache")
    is_standalone = getattr(sys.modules["vllm.envs"], "VLLM_USE_STANDALONE_COMPILE", True)
    if config.compilation_config.backend != "inductor" or not is_standalone:
        raise client.NotCached("vLLM does not compile with Inductor's standalone_compile")
    own_key = getattr(config, "compile_factors", None) or config.compute_hash
    # A module that is in the model twice is named after its first place.
    places: dict[Any, str] = {}
    layout = [
        (name, places.setdefault(one, name))
        for name, one in model.named_modules(remove_duplicate=False)
    ]
    packages = {type(one).__module__.partition(".")[0] for one in places}
    return {
        **inductor_key.settings(),
        "Triton": inductor_key.triton_settings(),
        **code_parts(files, packages),
        "Inductor": _described(compiler.get_inductor_factors(), 2),
        "precision": [torch.backends.cuda.matmul.fp32_precision, torch.is_grad_enabled()],
        "vLLM's configuration": _described([own_key(), config], 8),
        "model": [layout, [_described_module(one) for one in places]],
        "arguments": _described(arguments, 1),
        "hardware": inductor_key.processor()
        if device == "cpu"
        else [inductor_key.gpu(), torch.cuda.current_device()],
    }


def _file_of(module_name: str, path: str) -> str:
    """Where this process would find a module that another found at `path`. It imports nothing."""
    top, depth = module_name.partition(".")[0], module_name.count(".")
    spec = importlib.util.find_spec(top) if top not in sys.modules else sys.modules[top].__spec__
    if spec is None or not (spec.submodule_search_locations or spec.has_location):
        return path
    if depth == 0:
        return str(spec.origin)
    below = path.split("/")[-depth - path.endswith("/__init__.py") :]
    paths = [os.path.join(folder, *below) for folder in spec.submodule_search_locations or ()]
    return next(filter(os.path.isfile, paths), path)


def _values_named(names: set[str], module_names: Iterable[str]) -> dict[str, str]:
    """A digest of each global of these modules, and attribute of their classes, that is named."""
    found = {}
    for module_name in module_names:
        spaces = {module_name: vars(sys.modules[module_name])}
        for name, value in spaces[module_name].items():
            if isinstance(value, type) and _is_own(value.__module__):
                spaces = spaces | {f"{module_name}.{name}": dict(vars(value))}
        for place, space in spaces.items():
            for name in names.intersection(space):
                found[f"{place}.{name}"] = client.key_of(_described(space[name], 0, True))
    return found


def facts_of_compile(model: Any, earlier_files: dict[str, str]) -> dict[str, Any]:
    """What tracing went on to read, beyond the key that was made from `earlier_files`."""
    later = {name: path for name, path in loaded_files().items() if name not in earlier_files}
    inlined = {one.module for one in model.aot_compiled_fn.source_info().inlined_sources}
    traced = {name: str(getattr(sys.modules.get(name), "__file__", "")) for name in inlined}
    # vLLM's models read a few variables that its own key lacks.
    traced_files = [
        path for name, path in traced.items() if _is_own(name) or name.startswith("vllm.model")
    ]
    sources = b" ".join(map(client.read_file, filter(_is_own_file, traced_files)))
    names = set(re.findall(r"\b(?!__)\w+", sources.decode(errors="replace")))
    own = [name for name in earlier_files if _is_own(name)]
    return {
        "code": {name: [path, _digest_of(path)] for name, path in later.items()},
        "variables": _variables_named_in({*traced_files, *filter(_is_own_file, later.values())}),
        "names": sorted(names),
        "values": _values_named(names, own),
    }


def facts_hold(facts: Any, files: dict[str, str]) -> bool:
    """Whether tracing would read the same in this process, which has loaded `files`."""
    for name, (path, digest) in facts["code"].items():
        if not os.path.isfile(here := _file_of(name, path)) or _digest_of(here) != digest:
            return False
    values = _values_named(set(facts["names"]), filter(_is_own, files))
    return values == facts["values"] and all(
        os.environ.get(name) == value for name, value in facts["variables"].items()
    )
