"""What Inductor's and AOTAutograd's keys leave out, and when no key can cover a graph.

Call these only once Inductor has been imported.
"""

from __future__ import annotations

import functools
import glob
import os
import re
import shutil
import sys
import traceback
import types
from collections.abc import Iterable, Iterator
from typing import Any

from . import client, machine, triton

# The packages whose code is part of the compiler. The last is cubind's.
COMPILER_PACKAGES = frozenset(
    "functorch mpmath networkx sympy torch torchgen triton typing_extensions".split()
    + [__package__, *getattr(sys, "stdlib_module_names", ())]
)
# The modules that trace a graph and lower it, with those below them.
_COMPILER_MODULES = (
    "torch._decomp",
    "torch._functorch",
    "torch._inductor",
    "torch._prims",
    "torch._refs",
    "torch.functional",
    "torch.nn.functional",
)
# Operators that PyTorch defines, and whose rules for tracing are therefore in its key.
_PLAIN_OPERATORS = ("aten", "prims")
# Operators for which Inductor has lowerings of its own.
_LOWERED_OPERATORS = (
    *_PLAIN_OPERATORS,
    *"_c10d_functional _dtensor inductor mkl mkldnn onednn quantized_decomposed rngprims".split(),
)
# With one of these settings, ranks wait for one another while they compile.
_COLLECTIVE_SETTINGS = (
    "_sync_cache_decision_cross_ranks",
    "_sync_decision_cross_ranks",
    "aten_distributed_optimizations.enable_overlap_scheduling",
    "aten_distributed_optimizations.spmd_check",
    "distributed_max_autotune_gemm",
    "reorder_for_compute_comm_overlap",
    "runtime_estimations_align_across_all_distributed_ranks",
)
# With one of these, an entry holds absolute paths, or weights, or has a random key.
_UNPORTABLE_SETTINGS = ("bypass_autograd_cache_key", "cpp_wrapper", "freezing", "fx_wrapper")
# It asks for the files of a real compile. TORCH_COMPILE_DEBUG sets it.
_DEBUG_SETTING = "trace.enabled"
# Importing vLLM has this module correct a few of PyTorch's functions. It counts by its content.
_VLLM_CORRECTIONS = "vllm.env_override"
_CONFIGS = ("torch._inductor.config", "torch._inductor.config_comms", "torch._functorch.config")
# Functions of torch._C that return a global setting.
_GETTERS = """_get_cudnn_enabled _get_cudnn_sdp_enabled _get_fa3_sdp_enabled _get_flash_sdp_enabled
    _get_math_sdp_allow_fp16_bf16_reduction _get_math_sdp_enabled _get_mem_efficient_sdp_enabled
    _get_mkldnn_enabled _get_overrideable_sdp_enabled _get_sdp_priority_order
    _get_cublas_allow_fp16_accumulation _get_cudnn_deterministic _get_default_device
    get_default_dtype is_anomaly_enabled is_inference_mode_enabled""".split()
_VARIABLE_PREFIXES = ("TORCHINDUCTOR_", "TRITON_", "PYTORCH_REORDER_", "PYTORCH_SINK_")
# These say where things are, or how they are made. Files count by their content.
_UNKEYED_VARIABLES = ("_DIR", "_PATH", "_HOME", "_THREADS", "_AUTOTUNING", "_WORKER_START")


def _module(name: str) -> Any:
    return sys.modules[name]


def locals_of_callers(function: str) -> list[dict[str, Any]]:
    """The variables of each caller with that name, from the innermost."""
    callers = (frame for frame, _ in traceback.walk_stack(None))
    return [one.f_locals for one in callers if one.f_code.co_name == function]


def check_version() -> None:
    client.check_version("PyTorch", _module("torch").__version__, "2.11", "2.16")


def gpu(device: Any = None) -> str:
    cuda = _module("torch").cuda
    cuda.init()
    return machine.gpu(cuda._get_device_index(device, optional=True))


def processor() -> list[Any]:
    """C++ kernels are written for one vector width, which the C++ compiler has a say in."""
    torch = _module("torch")
    names = torch._inductor.config.cpp.cxx
    compilers = [shutil.which(one) for one in ([names] if isinstance(names, str) else names) if one]
    return [
        machine.processor(),
        [client.file_digest(path) for path in compilers if path],
        [os.environ.get("ATEN_CPU_CAPABILITY"), torch.get_num_threads()],
    ]


def _config_values(name: str) -> dict[str, Any]:
    config = sys.modules.get(name)
    entries = getattr(config, "_config", {})
    # Reading a deprecated setting warns.
    names = (one for one in entries if not getattr(entries[one], "deprecated", False))
    return {one: getattr(config, one) for one in names}


def check_no_collectives(values: dict[str, Any] | None = None) -> None:
    """`values` are settings that the caller will put over PyTorch's."""
    values = {k: v for name in _CONFIGS for k, v in _config_values(name).items()} | (values or {})
    for name in _COLLECTIVE_SETTINGS:
        if values.get(name):
            raise client.NotCached(f"ranks compile together, because {name} is set")


@functools.cache
def _torch_libraries() -> list[Any]:
    """A build from source can change these under one version. A package has one build."""
    folder = os.path.dirname(_module("torch").__file__)
    describe = os.path.getsize if glob.glob(f"{glob.escape(folder)}-*-info") else client.file_digest
    return [describe(path) for path in sorted(glob.glob(f"{glob.escape(folder)}/lib/libtorch*.so"))]


def triton_settings() -> list[Any]:
    """An entry holds finished kernels, so it depends on all that they do."""
    if "triton.compiler.compiler" not in sys.modules:
        return []
    for reason in triton.reasons_for_a_real_compile({}):
        raise client.NotCached(reason)
    # PyTorch switches to the ptxas that it brings, but only when it first compiles a kernel.
    own = os.path.join(os.path.dirname(_module("torch").__file__), "bin", "ptxas")
    ptxas = os.environ.get("TRITON_PTXAS_PATH") or (own if os.path.exists(own) else None)
    # So it does to the toolkit's libdevice, for some settings.
    tasks = _module("torch._inductor.runtime.compile_tasks")
    if hasattr(tasks, "_set_triton_libdevice_path") and _module("torch").cuda.is_initialized():
        tasks._set_triton_libdevice_path()
    libdevice = _module("triton.knobs").nvidia.libdevice_path
    files = (libdevice, os.environ.get("TRITON_PTXAS_BLACKWELL_PATH"))
    return [
        _module("torch._inductor.runtime.triton_compat").triton_key(),
        triton.settings_of({}, ptxas),
        [path and client.file_digest(path) for path in files],
    ]


def _global_settings() -> dict[str, Any]:
    torch = _module("torch")
    precisions = [("cuda", "conv"), ("cuda", "rnn"), ("mkldnn", "conv"), ("mkldnn", "matmul")]
    return {
        **{name: str(getattr(torch._C, name, str)()) for name in _GETTERS},
        "precisions": [torch._C._get_fp32_precision_getter(*one) for one in precisions],
        "autocast": [
            (torch.is_autocast_enabled(d), torch.get_autocast_dtype(d)) for d in ("cpu", "cuda")
        ],
        "einsum": [
            getattr(torch.backends.opt_einsum, one, None) for one in ("enabled", "strategy")
        ],
    }


def settings() -> dict[str, Any]:
    """What compiling reads of the process, and at least one version of PyTorch does not key."""
    configs = (*_CONFIGS[1:], "torch.fx.experimental._config", "torch._dynamo.config")
    return {
        "versions": [sys.version_info[:2], _module("sympy").__version__, _torch_libraries()],
        "global settings": _global_settings(),
        "configuration": {
            name: {k: v for k, v in _config_values(name).items() if isinstance(v, (int, float))}
            for name in configs
        },
        "variables": {
            name: value
            for name, value in sorted(os.environ.items())
            if name.startswith(_VARIABLE_PREFIXES) and not name.endswith(_UNKEYED_VARIABLES)
        },
    }


def backward_settings() -> list[Any]:
    """The settings, autocast aside, that a program may change before it runs a backward pass."""
    torch = _module("torch")
    matmul = torch.backends.cuda.matmul
    return [
        _global_settings() | {"autocast": None},
        matmul.fp32_precision,
        matmul.allow_fp16_reduced_precision_reduction,
        matmul.allow_bf16_reduced_precision_reduction,
        torch.are_deterministic_algorithms_enabled(),
        {
            name: value
            for name, value in _config_values(_CONFIGS[0]).items()
            # Inductor fills in the number of threads as it compiles.
            if isinstance(value, (int, float, str)) and name != "compile_threads"
        },
    ]


def _is_foreign(module: Any) -> bool:
    # The methods of a named tuple claim a module that does not exist.
    package = str(module).partition(".")[0]
    is_keyed = package in COMPILER_PACKAGES or module == _VLLM_CORRECTIONS
    return not is_keyed and not package.startswith("namedtuple_")


def _namespace(target: Any) -> str | None:
    """That of an operator, or None for any other value."""
    operators = _module("torch._ops")
    if isinstance(target, operators.OpOverloadPacket):
        return str(target._qualified_op_name.partition("::")[0])
    return target.namespace if isinstance(target, operators.OpOverload) else None


def _parts_of(value: Any) -> Iterable[Any]:
    """The values through which `value` can lead to code."""
    kind = type(value)
    if kind is types.FunctionType:
        cells = (cell for cell in value.__closure__ or () if cell != types.CellType())
        return [cell.cell_contents for cell in cells if callable(cell.cell_contents)]
    if kind in (staticmethod, classmethod, types.MethodType):
        return [value.__func__]
    if kind is functools.partial:
        return [value.func, *value.args, *value.keywords.values()]
    if issubclass(kind, dict):
        # A rule for a custom operator matters only to graphs that have the operator.
        return [v for k, v in list(value.items()) if _namespace(k) in (None, *_LOWERED_OPERATORS)]
    if issubclass(kind, (list, tuple)):
        return list(value)
    if issubclass(kind, type):
        is_compiler = str(value.__module__).startswith(_COMPILER_MODULES)
        members = vars(value).values() if is_compiler else ()
        return [one for one in members if not issubclass(type(one), (dict, list))]
    if kind.__name__.endswith(("PatternMatcherPass", "PatternEntry", "DeviceCodegen")):
        return list(vars(value).values())
    return ()


def _author_of(value: Any) -> Any:
    """The module that the code of `value` is from."""
    if type(value) is types.FunctionType:
        return value.__globals__.get("__name__", "builtins")
    if type(value) is types.BuiltinFunctionType:
        return value.__module__ or "builtins"
    if issubclass(type(value), type):
        extends_torch = any(base.__module__.startswith("torch.") for base in value.__mro__[1:])
        return value.__module__ if extends_torch else "builtins"
    return _author_of(type(value)) if not callable(value) else type(value).__module__


class _CodeSearch:
    """Finds code that the program or a library has put into the compiler."""

    def __init__(self) -> None:
        # What leads to no such code and never changes, by its id. It is kept so that the id is.
        self._cleared: dict[int, Any] = {}

    def first_in(self, roots: Iterable[Any]) -> str | None:
        pending = [one for one in roots if id(one) not in self._cleared]
        seen: dict[int, Any] = {}
        while pending:
            value = pending.pop()
            if id(value) not in seen:
                seen[id(value)] = value
                if _is_foreign(author := _author_of(value)):
                    return f"{author}.{getattr(value, '__name__', type(value).__name__)}"
                pending += [one for one in _parts_of(value) if id(one) not in self._cleared]
        for number, value in seen.items():
            kind = type(value)
            if not issubclass(kind, (dict, list, type)) and kind.__name__ != "PatternMatcherPass":
                self._cleared[number] = value
        return None


_search = _CodeSearch()
# The operators that the program has told Inductor not to compile.
own_fallbacks: list[str] = []


def note_own_fallbacks(lowering: Any) -> None:
    plain = lowering.make_fallback

    @functools.wraps(plain)
    def make_fallback(*args: Any, **kwargs: Any) -> Any:
        if _is_foreign(sys._getframe(1).f_globals.get("__name__")):
            own_fallbacks.append(re.sub(r" at 0x\w+", "", repr([args, kwargs])))
        return plain(*args, **kwargs)

    lowering.make_fallback = make_fallback


def _check_compiler() -> None:
    check_no_collectives()
    roots: list[Any] = [_module("torch._inductor.virtualized").V.choices]
    for name in _CONFIGS:
        values = _config_values(name)
        for setting in filter(values.get, (*_UNPORTABLE_SETTINGS, _DEBUG_SETTING)):
            raise client.NotCached(f"{setting} is set")
        roots += values.values()
    for name, module in list(sys.modules.items()):
        # Generated modules are named after compile_tasks.
        if name.startswith(_COMPILER_MODULES) and ".compile_tasks." not in name:
            roots += [value for key, value in list(vars(module).items()) if key[:2] != "__"]
    if found := _search.first_in(roots):
        raise client.NotCached(f"the program has put {found} into the compiler")


def _nodes(graph: Any) -> Iterator[Any]:
    for module in graph.modules():
        if isinstance(module, _module("torch.fx").GraphModule):
            yield from module.graph.nodes


def _leaves(value: Any) -> Any:
    return _module("torch.utils._pytree").tree_leaves(value)


def _results_of(node: Any) -> Any:
    return _leaves(node.meta.get("val", node.meta.get("example_value")))


def _custom_operators_of(node: Any) -> list[Any]:
    """One that mutates, or has other effects, is an argument of a node rather than its target."""
    named = (node.target, *node.args)
    return [one for one in named if _namespace(one) not in (None, *_PLAIN_OPERATORS)]


def _custom_operator(operator: Any, node: Any) -> list[Any]:
    """Its code runs after the compile, which sees only its schema and its fake results."""
    torch = _module("torch")
    lowering = _module("torch._inductor.lowering")
    is_lowered = operator in lowering.lowerings and operator not in lowering.fallbacks
    if is_lowered and _namespace(operator) not in _LOWERED_OPERATORS:
        raise client.NotCached(f"the custom operator {operator} has a lowering")
    facts = [getattr(operator, "_schema", None), getattr(operator, "tags", None)]
    for one in _results_of(node):
        is_tensor = isinstance(one, torch.Tensor)
        facts.append([one.dtype, one.device, one.shape, one.stride()] if is_tensor else one)
    # Passes write the rank and the size of a group into a graph that communicates.
    if "c10d" in str(operator) or "symm_mem" in str(operator):
        groups = torch.distributed.distributed_c10d._world.pg_group_ranks
        facts += [torch.distributed.get_rank(), [list(ranks) for ranks in groups.values()]]
    return facts


def _user_kernel(node: Any) -> list[Any]:
    table = _module("torch._higher_order_ops.triton_kernel_wrap").kernel_side_table
    kernel, facts = table.get_kernel(node.kwargs["kernel_idx"]), []
    if hasattr(kernel, "configs"):
        if len(kernel.configs) > 1 and machine.has_several_ranks():
            raise client.NotCached(f"ranks may tune the kernel {kernel.fn.__name__} together")
        facts = [kernel.restore_value, kernel.reset_to_zero, kernel.configs]
        kernel = kernel.fn
    flags = [(one.do_not_specialize, one.do_not_specialize_on_alignment) for one in kernel.params]
    return [*facts, kernel.cache_key, flags, kernel.debug, kernel.noinline]


def graph_parts(graph: Any, inputs: Any) -> dict[str, Any]:
    """Raises NotCached if the graph must be left to PyTorch's own caches."""
    _check_compiler()
    torch = _module("torch")
    operators, kernels, notes, values = [], [], [], list(inputs)
    reads_storage = False
    for node in _nodes(graph):
        values += _results_of(node)
        operators += [_custom_operator(one, node) for one in _custom_operators_of(node)]
        reads_storage = reads_storage or "as_strided" in str(node.target)
        if "kernel_idx" in node.kwargs:
            kernels.append(_user_kernel(node))
        if node.meta.get("custom"):
            notes.append([node.name, node.meta["custom"]])
    # Code for a number on the CPU is the same for each processor.
    tensors = (one for one in values if isinstance(one, torch.Tensor))
    devices = {one.device for one in tensors if one.dim() or one.device.type != "cpu"}
    for kind in {device.type for device in devices} - {"cpu", "cuda", "meta"}:
        raise client.NotCached(f"cubind does not know the device {kind}")
    gpus = sorted(gpu(device) for device in devices if device.type == "cuda")
    corrections: Any = sys.modules.get(_VLLM_CORRECTIONS)
    gpus += [torch.backends.cudnn.version()] if gpus else []
    return {
        **settings(),
        "Triton": triton_settings(),
        "hardware": [gpus, torch.device("cpu") in devices and processor()],
        "custom operators": operators,
        "own Triton kernels": kernels,
        "annotations": notes,
        "offsets of inputs": reads_storage
        and [one.storage_offset() for one in inputs if isinstance(one, torch.Tensor)],
        "own fallbacks": own_fallbacks[:],
        "vLLM's corrections": corrections and client.file_digest(corrections.__file__),
    }


def _is_plain(value: Any) -> bool:
    torch = _module("torch")
    if isinstance(value, torch.Tensor):
        return type(value) in (torch.Tensor, torch.nn.Parameter, torch._subclasses.FakeTensor)
    return isinstance(value, (int, float, torch.SymInt, torch.SymFloat, torch.SymBool))


def reasons_to_trace(graph: Any, inputs: Any, aot_config: Any) -> Iterator[str]:
    """Why AOTAutograd's key, which is made from Dynamo's graph, cannot tell what tracing yields."""
    torch = _module("torch")
    for node in _nodes(graph):
        for operator in _custom_operators_of(node):
            yield f"the graph has the custom operator {operator}"
        if node.op == "call_module":
            yield f"the graph calls the module {node.target}"
        if found := _search.first_in([node.target, *_leaves((node.args, node.kwargs))]):
            yield f"the graph calls {found}"
    for module in graph.modules():
        if "_checkpoint_context_fn" in getattr(module, "meta", ()):
            yield "the graph has a policy for checkpoints"
    for value in inputs:
        if not _is_plain(value):
            yield f"the graph takes a {type(value).__name__}"
    storages = [one.untyped_storage()._cdata for one in inputs if isinstance(one, torch.Tensor)]
    if len(set(storages)) < len(storages):
        yield "inputs of the graph share memory"
    for name in torch.library._impls:
        if name.startswith("aten/") and ("/Auto" in name or "/CompositeImplicit" in name):
            yield f"the program has replaced {name}"
    back_ends = locals_of_callers("compile_fx")
    hooks = [[one.get("inner_compile"), one.get("decompositions")] for one in back_ends]
    if not hooks or _search.first_in(
        [aot_config.decompositions, *hooks, vars(torch.Tensor).copy()]
    ):
        yield "the program has a back end, decompositions or tensor methods of its own"
