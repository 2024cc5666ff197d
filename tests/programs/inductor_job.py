"""usage: JOB_EDITION=1|2 inductor_job.py CASE...

Compiles each case for the CPU, and prints JSON: its result, the eager result, and what hit.
Edition 2 of a case differs from edition 1 in something that one of PyTorch's keys leaves out.
"""

import contextlib
import json
import os
import pickle
import sys
import types
from unittest import mock

import torch
import torch._inductor.compile_fx
import torch.distributed as dist
from adapter_cases import rubbish_stored
from torch._dynamo.utils import counters
from torch._functorch import config as functorch_config
from torch._inductor import codecache, config, decomposition, lowering, pattern_matcher
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch._inductor.fx_passes import pad_mm, post_grad
from torch._inductor.runtime.autotune_cache import AutotuneCache
from torch._inductor.triton_bundler import TritonBundler
from torch._inductor.utils import fresh_cache
from torch.utils.checkpoint import checkpoint

EDITION = int(os.environ["JOB_EDITION"])
aten = torch.ops.aten
# Calling PyTorch's own kernels saves seconds of C++ for each case.
config.fallback_by_default = True
config.cpp.vec_isa_ok = False
config.compile_threads = 1


def matrix(rows=2, grad=False):
    return torch.linspace(0.1, 0.9, rows * 2).reshape(rows, 2).requires_grad_(grad)


def gradient(function):
    x = matrix(grad=True)
    function(x).sum().backward()
    return x.grad


def either(first, second):
    return first if EDITION == 1 else second


def kernel(compile_):
    with config.patch(fallback_by_default=False):
        return compile_(lambda x: x * 2 + 1)(matrix())


def training(compile_):
    return gradient(compile_(lambda x: (x @ x).sin()))


def shapes(compile_):
    """Tracing `narrow` guards on the size, so one key has two entries."""
    results = []
    for rows in (3, 9):
        torch._dynamo.reset()
        x = matrix(rows)
        torch._dynamo.mark_dynamic(x, 0)
        results.append(compile_(lambda x: x.sin()[:5].cos())(x).sum())
    return torch.stack(results)


@torch.library.custom_op("job::scale", mutates_args=())
def scale(x: torch.Tensor) -> torch.Tensor:
    return x * 2


scale.register_fake(torch.empty_like)
scale.register_autograd(lambda _, grad: grad * (1 + EDITION))


def backward(compile_):
    return gradient(compile_(lambda x: scale(x)))


def fake(compile_):
    @torch.library.custom_op("job::widen", mutates_args=())
    def widen(x: torch.Tensor) -> torch.Tensor:
        return x.repeat(EDITION, 1)

    widen.register_fake(lambda x: x.new_empty(x.shape[0] * EDITION, 2))
    return compile_(lambda x: widen(x).sin())(matrix())


def mutation(compile_):
    @torch.library.custom_op("job::bump", mutates_args=either((), ("x",)))
    def bump(x: torch.Tensor) -> None:
        x.add_(1) if EDITION == 2 else None

    bump.register_fake(lambda x: None)

    def function(x):
        y = x.sin()
        bump(y)
        return y

    return compile_(function)(matrix())


@torch.compiler.allow_in_graph
def untraced(x):
    return x.sin() * EDITION


def checkpointed(compile_):
    return gradient(compile_(lambda x: checkpoint(untraced, x, use_reentrant=False)))


def default_dtype(compile_):
    x = torch.arange(4)
    torch.set_default_dtype(either(torch.float32, torch.float64))
    try:
        return compile_(lambda x: x / 3)(x)
    finally:
        torch.set_default_dtype(torch.float32)


def autocast(compile_):
    with torch.autocast("cpu", either(torch.bfloat16, torch.float16)):
        return compile_(lambda x: x @ x)(matrix())


def aliases(compile_):
    def function(x, y):
        x.add_(1)
        return y.sin()

    x = matrix()
    return compile_(function)(x, either(matrix(), x.view(2, 2)))


def attention(compile_):
    x = matrix(8).reshape(1, 1, 8, 2)
    backends = torch.nn.attention.SDPBackend
    with torch.nn.attention.sdpa_kernel(either(backends.FLASH_ATTENTION, backends.MATH)):
        return compile_(lambda x: torch.nn.functional.scaled_dot_product_attention(x, x, x))(x)


def threads(compile_):
    before = torch.get_num_threads()
    torch.set_num_threads(EDITION)
    try:
        return compile_(lambda x: x.exp())(matrix())
    finally:
        torch.set_num_threads(before)


def variable(compile_):
    with mock.patch.dict(os.environ, TRITON_F32_DEFAULT=either("ieee", "tf32")):
        return compile_(lambda x: x.log())(matrix())


def mutating_fake(compile_):
    dtype = either(torch.float32, torch.int32)

    @torch.library.custom_op("job::convert", mutates_args=("count",))
    def convert(x: torch.Tensor, count: torch.Tensor) -> torch.Tensor:
        count.add_(1)
        return (x * 10).to(dtype)

    convert.register_fake(lambda x, _: x.new_empty(x.shape, dtype=dtype))
    return compile_(lambda x, count: convert(x, count).neg())(matrix(), torch.zeros(2))


def retained(compile_, first=lambda x: x):
    """Without `retain_graph`, the backward graph overwrites the tensors that were saved for it."""
    x = matrix(grad=True)
    with config.patch(fallback_by_default=False):
        total = compile_(lambda x: (first(x) @ x).sin().sum())(x)
        if EDITION == 2:
            total.backward(retain_graph=True)
        total.backward()
    return x.grad


def retained_and_traced(compile_):
    return retained(compile_, untraced_copy)


@torch.compiler.allow_in_graph
def untraced_copy(x):
    return x.clone()


def offset(compile_):
    x = torch.arange(12.0)[either(0, 4) :][:6]
    return compile_(lambda x: x.as_strided((2,), (1,), 4).neg())(x)


def backward_autocast(compile_):
    x = matrix(grad=True)
    total = compile_(lambda x: (x @ x).tanh().sum())(x)
    with torch.autocast("cpu", enabled=EDITION == 1):
        total.backward()
    return x.grad


def bits_of_gradient(compile_, function, dtype, change):
    """Edition 2 runs its backward pass under `change`, which alters only the last digits."""
    x = torch.linspace(-2, 2, 64, dtype=dtype).reshape(8, 8).requires_grad_()
    with config.patch(fallback_by_default=False):
        total = compile_(function)(x)
        with either(contextlib.nullcontext(), change):
            total.backward()
    return x.grad.float().view(torch.int32)


def late_autocast(compile_):
    change = torch.autocast("cpu")
    return bits_of_gradient(compile_, lambda x: (x @ x / 9).tanh().sum(), torch.float32, change)


def late_setting(compile_):
    change = config.patch(emulate_precision_casts=True)
    return bits_of_gradient(compile_, lambda x: (x.sin() * x.exp()).sum(), torch.bfloat16, change)


def with_options(compile_):
    options = {"options": {"epilogue_fusion": False}} if compile_ is torch.compile else {}
    return gradient(compile_(lambda x: x.cos(), **options))


def dumped(compile_):
    with config.patch({"trace.enabled": EDITION == 2, "trace.debug_dir": "dump"}):
        return compile_(lambda x: x.sinh())(matrix())


def own_fallback(compile_):
    """It changes the process, so it must be the last case."""
    if EDITION == 2 and compile_ is torch.compile:
        lowering.make_fallback(aten.cosh, warn=False, override_decomp=True)
    return compile_(lambda x: x.cosh())(matrix())


def retuned(compile_):
    with mock.patch.dict(os.environ, CUBIND_RETUNE="1"):
        return threads(compile_)


def damaged(compile_):
    with rubbish_stored("entry") if "JOB_DAMAGES" in os.environ else contextlib.nullcontext():
        return compile_(lambda x: x.erf())(matrix())


# In edition 2 of the cases below, the program changes the compiler, so that tan becomes cos.
def changed(compile_, change):
    # What cubind leaves alone is up to PyTorch's folder, whose key misses these changes too.
    with either(contextlib.nullcontext(), change), fresh_cache():
        return (compile_(lambda x: x.tan()) if compile_ is torch.compile else WANTED)(matrix())


WANTED = either(torch.tan, torch.cos)


def tan_to_cos(graph):
    for node in graph.find_nodes(op="call_function", target=aten.tan.default):
        node.target = aten.cos.default


def own_decomposition(compile_):
    table = {**decomposition.select_decomp_table(), aten.tan.default: lambda x: x.cos()}
    return changed(compile_, mock.patch.dict(decomposition.fast_random_decomps(), table))


def own_pattern(compile_):
    @contextlib.contextmanager
    def registered():
        patterns = post_grad.pass_patterns[1]
        tan = pattern_matcher.CallFunction(aten.tan.default, pattern_matcher.Arg())
        with mock.patch.dict(patterns.patterns), config.patch(use_post_grad_passes=True):
            handler = lambda match, _: tan_to_cos(match.graph)  # noqa: E731
            pattern_matcher.register_graph_pattern(tan, pass_dict=patterns)(handler)
            yield

    return changed(compile_, registered())


def own_function(compile_):
    module, plain = torch._inductor.compile_fx, torch._inductor.compile_fx.post_grad_passes

    def passes(graph, *args):
        tan_to_cos(graph.graph)
        plain(graph, *args)

    return changed(compile_, mock.patch.object(module, "post_grad_passes", passes))


def own_pass(compile_):
    class Pass(CustomGraphPass):
        def __call__(self, graph):
            either(id, tan_to_cos)(graph)

        def uuid(self):
            return "never raised"

    with config.patch(post_grad_custom_pre_pass=Pass()):
        return changed(compile_, contextlib.nullcontext())


def own_lowering(compile_):
    @torch.library.custom_op("job::lowered", mutates_args=())
    def lowered(x: torch.Tensor) -> torch.Tensor:
        return WANTED(x)

    lowered.register_fake(torch.empty_like)
    target = either(aten.tan.default, aten.cos.default)
    lowering.register_lowering(torch.ops.job.lowered)(lowering.fallback_handler(target, False))
    with config.patch(fallback_by_default=False):
        return compile_(lambda x: lowered(x))(matrix())


def gpu(compile_):
    """A reduction and a user's kernel, both tuned. It needs a GPU."""
    from inductor_kernels import accumulate

    def function(x):
        total = torch.zeros_like(x)
        accumulate[lambda meta: (x.numel() // meta["BLOCK"],)](x, total)
        return (total.view(64, -1).sum(1) + (x.view(64, -1) @ x.view(-1, 64)).sum(1)).cpu()

    with config.patch(fallback_by_default=False, max_autotune_pointwise=True):
        return compile_(function)(torch.ones(1 << 18, device="cuda"))


def user_kernel():
    """Without a GPU a user's kernel cannot be traced, so this builds its node by hand."""
    from inductor_kernels import accumulate
    from torch._higher_order_ops import triton_kernel_wrap as wrap

    graph, table = torch.fx.Graph(), wrap.kernel_side_table
    places = {"kernel_idx": table.add_kernel(accumulate)}
    places["constant_args_idx"] = table.add_constant_args({})
    graph.output([graph.call_function(wrap.triton_kernel_wrapper_mutation, (), places)])
    return codecache.compiled_fx_graph_hash(torch.fx.GraphModule({}, graph), [], {}, [])[0]


def ranks(compile_):
    """Each rank compiles twice with an empty folder, first alone and then with the other."""
    if not dist.is_initialized():
        store = dist.FileStore(os.environ["JOB_STORE"], 2)
        dist.init_process_group("gloo", store=store, rank=int(os.environ["RANK"]), world_size=2)

    def function(x):
        return torch.distributed._functional_collectives.all_reduce(x.sin(), "sum", "0") * x

    for together in (False, False, True, True):
        torch._dynamo.reset()
        with fresh_cache(), functorch_config.patch(_sync_decision_cross_ranks=together):
            result = gradient(compile_(function))
    return result


def tune():
    """Without a GPU nothing can be timed, so this calls Inductor's caches as its tuners do."""
    found = {}
    meta = {"tuned_for": either("H100", "H200"), "backend_hash": "triton"}
    cache = AutotuneCache.create(meta, f"{codecache.cache_dir()}/ab/kernel.py", "configs")
    found["kernel"] = (cache._read() or {}).get("XBLOCK")
    if not found["kernel"]:
        best = types.SimpleNamespace(kwargs={"XBLOCK": os.getpid()}, num_warps=4, num_stages=1)
        pickle.loads(pickle.dumps(cache.save))(best, 0)

    choices = [mock.Mock(hash_key=lambda name=name: name * EDITION) for name in "ab"]
    for choice in choices:
        choice.layout.device = torch.device("cpu")
    timings = codecache.PersistentCache()
    found["timings"] = list(timings.lookup(choices, "mm", "2x2", None).values())
    timings.lookup(choices, "mm", "2x2", lambda _: dict(zip(choices, (os.getpid(), float("inf")))))

    found["padding"] = pad_mm.get_cached_should_pad(f"problem {EDITION}")
    if found["padding"] is None:
        pad_mm.set_cached_should_pad(f"problem {EDITION}", False)

    cache = AutotuneCache.create(meta, "/proc/elsewhere/ab/kernel.py", "configs")
    moved = mock.Mock(filename="/proc/elsewhere/ab/kernel.py", save_cache_hook=cache.save)
    moved.compile_results = []
    TritonBundler.load_autotuners([mock.Mock(kernel=moved)])
    found["paths"] = [moved.filename, cache.local_cache[1]]
    return found | {"pid": os.getpid()}


def run(case):
    torch._dynamo.reset()
    counters.clear()
    compiled = case(torch.compile)
    hits = {
        "autograd": counters["aot_autograd"]["autograd_cache_hit"],
        "graphs": counters["inductor"]["fxgraph_cache_hit"],
        "compiled": counters["inductor"]["fxgraph_cache_miss"],
    }
    eager = case(lambda function: function)
    describe = lambda x: [str(x.dtype), x.double().round(decimals=5).tolist()]  # noqa: E731
    return hits | {"result": describe(compiled), "eager": describe(eager)}


cases = [globals()[name] for name in sys.argv[1:]]
print(
    json.dumps({one.__name__: one() if one in (tune, user_kernel) else run(one) for one in cases})
)
