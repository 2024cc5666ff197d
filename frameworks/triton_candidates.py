"""Compiles the candidates of a Triton autotuner side by side, before any of them is timed.

They are traced on the program's thread. The autotuner still asks for each kernel in its own order,
and only then hears of that kernel's error, or calls its hooks and its listener.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from typing import Any

from . import client, machine, triton

# An attention kernel takes about half of this, with its ptxas.
_BYTES_FOR_A_COMPILE = 768 << 20

_this_thread = threading.local()
# The listener is global, so one autotuner at a time may set it aside.
_compiling = threading.RLock()


def driver() -> Any:
    return sys.modules["triton.runtime.driver"].driver.active


def jit_function(launcher: Any) -> Any:
    """The kernel inside an autotuner's `fn`."""
    while type(launcher) is sys.modules["triton.runtime.autotuner"].Heuristics:
        launcher = launcher.fn
    if not isinstance(launcher, sys.modules["triton.runtime.jit"].JITFunction):
        raise client.NotCached(f"the autotuner wraps a {type(launcher).__name__}")
    return launcher


class Candidate:
    """What one launch would ask of `triton.compile`, found out without compiling or launching."""

    def __init__(self, launcher: Any, args: Any, kwargs: dict[str, Any]) -> None:
        self.function = jit_function(launcher)
        device = driver().get_current_device()
        self._kernels, *others = self.function.device_caches[device]
        self._compile = self.function.compile
        self._outcome: Any = None
        self._heard: list[dict[str, Any]] = []
        try:
            # Triton fills it in on first use, which a copy would miss.
            assert self.function.cache_key
        except BaseException:
            self.function.hash = None  # Otherwise the launch would not meet the same error.
            raise

        stand_in, asked = copy.copy(self.function), dict[Any, Any]()
        stand_in.device_caches = {device: (asked, *others)}
        stand_in.pre_run_hooks, stand_in._call_hook = [], lambda *_: None
        stand_in.compile = lambda source, **request: (source, request)
        self._around(launcher, stand_in).run(*args, **kwargs | {"warmup": True})
        [(self._key, (self.source, self.request))] = asked.items()
        self.source.fn = self.function

    def _around(self, launcher: Any, stand_in: Any) -> Any:
        if launcher is self.function:
            return stand_in
        launcher = copy.copy(launcher)
        launcher.fn = self._around(launcher.fn, stand_in)
        return launcher

    @property
    def kernel(self) -> Any:
        """None until a launch has had it compiled."""
        return self._kernels.get(self._key)

    def compile(self, on_callers_thread: Callable[..., Any]) -> None:
        """Tracing runs the program's own code, which may depend on its thread, or hold a lock."""
        _this_thread.heard = self._heard
        self.source.make_ir = functools.partial(on_callers_thread, self.source.make_ir)
        try:
            self._outcome = self._compile(self.source, **self.request)
        except Exception as error:
            self._outcome = error
        finally:
            del self.source.make_ir

    def build_launcher(self) -> None:
        """Has Triton build, into its folder, the C module that all the candidates launch with."""
        with contextlib.suppress(Exception):  # The launch meets the same error.
            driver().launcher_cls(self._outcome.src, self._outcome.metadata)

    def _hand_over(self, source: Any, **request: Any) -> Any:
        # A hook may have changed the arguments.
        if self._outcome is None or (source.hash(), request) != (self.source.hash(), self.request):
            return self._compile(source, **request)
        outcome, self._outcome = self._outcome, None
        for event in self._heard:
            triton.knob("compilation.listener")(**event)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    @contextlib.contextmanager
    def at_hand(self) -> Iterator[None]:
        """While this lasts, the launch gets the outcome of `compile`."""
        self.function.compile = self._hand_over
        try:
            yield
        finally:
            self.function.compile = self._compile


@contextlib.contextmanager
def _listener_put_off() -> Iterator[None]:
    knobs = sys.modules["triton.knobs"].compilation
    listener = knobs.listener

    def listen(**event: Any) -> None:
        if hasattr(_this_thread, "heard"):
            _this_thread.heard.append(event)
        else:
            listener(**event)

    knobs.listener = listener and listen
    try:
        yield
    finally:
        knobs.listener = listener


def _run_on_threads(candidates: list[Candidate], threads: int) -> None:
    # Each is a function for this thread to call, with its future, or None when a compile has ended.
    calls: queue.SimpleQueue[Any] = queue.SimpleQueue()
    is_interrupted = threading.Event()

    def on_this_thread(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        answer: Future[Any] = Future()
        calls.put((functools.partial(function, *args, **kwargs), answer))
        while not wait([answer], timeout=1).done:
            if is_interrupted.is_set():
                raise CancelledError
        return answer.result()

    # Each thread has a current GPU of its own.
    device = driver().get_current_device()
    pool = ThreadPoolExecutor(threads, "cubind", driver().set_current_device, (device,))

    def compile(candidate: Candidate) -> None:
        candidate.compile(on_this_thread)
        if candidate is candidates[0] and not triton.knob("build.impl"):
            candidate.build_launcher()

    try:
        for one in candidates:
            pool.submit(compile, one).add_done_callback(lambda _: calls.put(None))
        for _ in candidates:
            for function, answer in iter(calls.get, None):
                try:
                    answer.set_result(function())
                except Exception as error:
                    client.raise_if_from_signal_handler(error)
                    answer.set_exception(error)
        pool.shutdown()
    finally:
        is_interrupted.set()
        pool.shutdown(wait=False, cancel_futures=True)


def compile_side_by_side(candidates: list[Candidate]) -> None:
    """Returns once all have ended, so that none disturbs the timing."""
    wanted = [one for one in candidates if one.kernel is None]
    rank, ranks = machine.local_rank()
    threads = min(client.room_for_compiles(_BYTES_FOR_A_COMPILE) // ranks, len(wanted))
    # A hook may forbid a compile, and dumps would be mixed up.
    is_watched = triton.knob("runtime.jit_cache_hook") or any(triton.reasons_for_a_real_compile({}))
    if is_watched or threads < 1 or (threads == 1 and ranks == 1):
        return
    # Each rank begins with a part of its own, and later finds the others' parts in the cache.
    first = len(wanted) * rank // ranks
    with _compiling, _listener_put_off():
        _run_on_threads(wanted[first:] + wanted[:first], threads)
