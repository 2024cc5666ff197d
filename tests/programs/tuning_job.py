"""Cases for Triton's autotuner; see adapter_cases.py.

A stand-in for Triton's driver launches nothing. Compiles and the autotuner are
real, and a candidate's time is the distance of its BLOCK from JOB_BEST.
"""

import contextlib
import os
import sys
import threading
import types
from unittest import mock

import triton
import triton.language as tl
from adapter_cases import Spy, rubbish_stored, run_cases
from triton.backends.compiler import GPUTarget

settings = types.ModuleType("settings")
settings.SCALE = tl.constexpr(int(os.environ.get("JOB_SCALE", "2")))
EVENTS = []
THREADS = set()
LAUNCHER_THREADS = []


def do_bench(launch, quantiles):
    assert threading.active_count() == 1, "a compile disturbs the timing"
    launch()
    block = next(one[1] for one in reversed(EVENTS) if one[0] == "launch")
    EVENTS.append(["time", block])
    return [abs(block - int(os.environ.get("JOB_BEST", "64")))] * 3


class Driver:
    utils = mock.Mock(
        get_device_properties=lambda _: {"max_shared_mem": 1 << 16},
        load_binary=lambda *_: (1, 1, 0, 0, 1024),
    )

    def get_current_target(self):
        return GPUTarget("cuda", 90, 32)

    def get_current_device(self):
        return 0

    def get_current_stream(self, _):
        return 0

    def set_current_device(self, _):
        THREADS.add(threading.get_ident())

    def get_benchmarker(self):
        timer = lambda *args, **kwargs: do_bench(*args, **kwargs)  # noqa: E731
        timer.__module__ = "triton.testing"
        return timer

    def launcher_cls(self, source, _):
        LAUNCHER_THREADS.append(threading.current_thread().name.partition("_")[0])
        block = source.constants[(source.fn.arg_names.index("BLOCK"),)]
        return lambda *_: EVENTS.append(["launch", block])


class Tensor:
    dtype = tl.float32

    def data_ptr(self):
        return 256

    def zero_(self):
        EVENTS.append(["zero"])


triton.runtime.driver.set_active(Driver())
if "cubind_frameworks.machine" in sys.modules:
    sys.modules["cubind_frameworks.machine"].gpu = lambda _: os.environ.get("JOB_GPU", "H100")
triton.knobs.compilation.listener = lambda src, **_: EVENTS.append(
    ["compile", max(src.constants.values(), key=lambda one: isinstance(one, int) and one)]
    + [threading.current_thread().name]
)


def scale(x, size, BLOCK: tl.constexpr, KIND: tl.constexpr):
    at = x + tl.arange(0, BLOCK)
    tl.static_assert(KIND != "picky" or BLOCK != 64)
    if KIND == "broken" and BLOCK == 64:
        tl.store(at, tl.arange(0, 2))
    elif KIND == "atomic":
        tl.atomic_add(at, 1.0, scope="sys")
    elif KIND == "local_atomic":
        tl.atomic_add(at, tl.extra.cuda.libdevice.tanh(tl.load(at)))
    elif KIND == "fence":
        tl.inline_asm_elementwise("fence.sc.sys;", "=r", [], tl.int32, False, 1)
    elif KIND == "volatile":
        tl.store(at, tl.load(at, volatile=True) + 1)
    elif KIND == "library":
        tl.store(at, outside(tl.load(at)))
    tl.store(at, tl.load(at) * settings.SCALE)


@tl.core.extern
def outside(x, _semantic=None):
    kinds = {(tl.float32,): ("llvm.nvvm.ex2.approx.f", tl.float32)}
    return tl.core.extern_elementwise("", "", [x], kinds, True, _semantic=_semantic)


def tuned(kind="plain", size=1, hook=None, wrap=lambda kernel: kernel, **options):
    """Everything that happened, and the winner or the error."""
    EVENTS.clear()
    THREADS.clear()
    configs = [triton.Config({"BLOCK": block}, pre_hook=hook) for block in (32, 64, 128, 256)]
    kernel = triton.autotune(configs, ["size"], **options)(wrap(triton.jit(scale)))
    try:
        kernel[(1,)](Tensor(), size, KIND=kind)
        outcome = kernel.best_config.kwargs["BLOCK"]
    except triton.CompilationError as error:
        outcome = str(error)
    return {"events": list(EVENTS), "outcome": outcome, "threads": len(THREADS)}


def sized(size):
    return tuned(size=int(size))


def hooked():
    def note(name):
        return lambda *_, **kwargs: EVENTS.append([name, list(kwargs)])

    with triton.knobs.runtime.scope():
        triton.knobs.runtime.jit_post_compile_hook = lambda **_: EVENTS.append(["compiled"])
        return tuned(size=2, hook=note("own"), pre_hook=note("before"), post_hook=note("after"))


def zeroed():
    return tuned(size=3, reset_to_zero=["x"])


def pruned():
    return tuned(prune_configs_by={"early_config_prune": lambda configs, *_, **__: configs[2:]})


def guessed():
    return tuned(wrap=triton.heuristics({"KIND": lambda _: "guessed"}))


def traced_on():
    """The threads that run the program's own code while its kernel is traced."""
    names = set()

    def read(name):
        if name != "SCALE":
            raise AttributeError(name)
        names.add(threading.current_thread().name)
        return tl.constexpr(2)

    with mock.patch.dict(vars(settings), __getattr__=read):
        del settings.SCALE
        tuned("traced")
    return sorted(names)


def launcher_built_on():
    LAUNCHER_THREADS.clear()
    tuned("launched")
    return LAUNCHER_THREADS[0]


def own_timer(sign="1"):
    factor = int(sign)
    return tuned(do_bench=lambda *args, **kwargs: factor * do_bench(*args, **kwargs)[0])


def on_disk():
    return tuned(size=5, cache_results=True)


def damaged(now):
    is_damaged = now == "yes" and "cubind_frameworks" in sys.modules
    with rubbish_stored("json", b"[1]") if is_damaged else contextlib.nullcontext():
        return tuned(size=7)


def within(case_and_settings):
    """As `tuned,A=1,B=2`."""
    case, *settings = case_and_settings.split(",")
    with mock.patch.dict(os.environ, [one.split("=") for one in settings]):
        return globals()[case]()


def in_step(folder):
    """A timing function that waits for the other rank's, as a collective does."""
    rank = int(os.environ["RANK"])
    with (
        open(f"{folder}/to{1 - rank}", "r+b", buffering=0) as out,
        open(f"{folder}/to{rank}", "r+b", buffering=0) as back,
    ):

        def timer(*args, **kwargs):
            out.write(b".")
            back.read(1)
            return do_bench(*args, **kwargs)

        return tuned(do_bench=timer)


if __name__ == "__main__":
    run_cases(Spy(), globals())
