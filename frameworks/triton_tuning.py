"""Keeps the times that Triton's autotuner measures.

Only the timing of each candidate is replaced, so pruning, the choice and the resetting of arguments
are Triton's own. A hit compiles the winner alone, and counts only if that is the kernel that won.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import json
import re
import sys
import threading
from collections.abc import Callable
from typing import Any

from . import client, machine, triton, triton_candidates

# The autotuner's own module is in mid-import when the hook is loaded, and this one comes later.
MODULES = ["triton.compiler.compiler"]
SYMBOLS = ["PyInit_libtriton", "PyModExport_libtriton"]
# The times only choose among the program's own candidates.
_ADAPTER = client.Adapter("tuning", client.Kind.TUNING, client.Code.DEVICE)

# Raise this when autotuners must time their candidates again.
_KEY_VERSION = 1

# Signs in a kernel's IR that it may wait for its copies on other GPUs.
_COMMUNICATES = {
    "calls an outside library": r'extern_\w+ .*symbol = "(?!__nv_)',
    "has system-scope atomics": r"tt\.atomic_\w+ [\w, ]*\bsys\b",
    "has system-scope assembly": r'inline_asm "[^"]*(\.sys|multimem|\.volatile|\.mmio)',
    "has volatile loads": r"isVolatile = true",
}
_SPINS = re.compile(r"\A(?=.*scf\.while)(?=.*(tt\.atomic_|inline_asm))", re.DOTALL)


def _identity_of(kernel: Any) -> str:
    """A digest of a kernel's key and IR. Raises NotCached if ranks may time it together."""
    if "source" not in kernel.asm:
        raise client.NotCached("Triton keeps no IR of the kernel")
    ir = kernel.asm["source"]
    for sign, pattern in _COMMUNICATES.items():
        if re.search(pattern, ir):
            raise client.NotCached(f"ranks may tune the kernel together, since it {sign}")
    if _SPINS.match(ir) and machine.has_several_ranks():
        raise client.NotCached("ranks may tune the kernel together, since it may spin on a flag")
    return client.key_of([kernel.metadata.hash, triton.portable_ir(ir)])


def _as_time(measured: Any) -> Any:
    """A timing function gives one number, or several quantiles."""
    return [*map(float, measured)] if isinstance(measured, (list, tuple)) else float(measured)


def _described(value: Any) -> Any:
    """A value as JSON that is equal in every process. Any other object counts by its type."""
    if isinstance(value, (list, tuple)):
        return [_described(one) for one in value]
    if isinstance(value, dict):
        return [_described(one) for one in value.items()]
    if isinstance(value, sys.modules["triton.runtime.jit"].JITFunction):
        return value.cache_key
    if hasattr(value, "data_ptr"):
        return [type(value).__name__, str(value.dtype), str(getattr(value, "shape", ""))]
    return re.sub(r" at 0x\w+", "", repr(value))


def _described_function(function: Any) -> Any:
    if isinstance(function, functools.partial):
        return [_described_function(function.func), _described([function.args, function.keywords])]
    if not inspect.isfunction(function):
        return _described(function)
    named = inspect.getclosurevars(function)
    values = {**named.nonlocals, **named.globals}
    numbers = {name: one for name, one in values.items() if isinstance(one, (int, float, str))}
    constants = [one for one in function.__code__.co_consts if not inspect.iscode(one)]
    return [function.__code__.co_code.hex(), _described([constants, sorted(numbers.items())])]


class _Tuning:
    """One autotuner's timing of its candidates, for one launch."""

    def __init__(self, tuner: Any, configs: list[Any], args: Any, kwargs: dict[str, Any]) -> None:
        self._tuner, self._configs, self._args, self._kwargs = tuner, configs, args, kwargs
        self._request: client.Request | None = None
        self._stored: list[Any] | None = None
        self._measured: list[Any] = []
        # That of each candidate that has been timed, or None if it did not compile.
        self._identities: list[str | None] = []
        self._candidates: dict[int, triton_candidates.Candidate] = {}
        self._is_kept = False

    def _launch_of(self, config: Any) -> dict[str, Any]:
        return dict(self._kwargs, **config.all_kwargs())

    def _candidate(self, config: Any) -> triton_candidates.Candidate:
        return triton_candidates.Candidate(self._tuner.fn, self._args, self._launch_of(config))

    def _key_parts(self) -> dict[str, Any]:
        tuner, first = self._tuner, self._candidate(self._configs[0])
        arguments, target = {**tuner.nargs, **self._kwargs}, first.request["target"]
        if target.backend != "cuda":
            raise client.NotCached(f"cubind does not know the backend {target.backend}")
        options = {k: v for k, v in first.request["options"].items() if k != "extern_libs"}
        return {
            "version": [_KEY_VERSION, sys.modules["triton"].__version__],
            "source": first.function.cache_key,
            "tuning key": {name: _described(arguments.get(name)) for name in tuner.keys},
            # These decide which candidates compile at all.
            "arguments": _described([first.source.signature, first.source.constants]),
            "alignment": _described(first.source.attrs),
            "options": _described(options),
            "candidates": [_described(one.all_kwargs()) for one in self._configs],
            "timing function": _described_function(tuner._do_bench),
            "GPU": machine.gpu(triton_candidates.driver().get_current_device()),
        }

    def _check_hooks(self) -> None:
        tuner = self._tuner
        has_hooks = tuner.user_defined_pre_hook or tuner.user_defined_post_hook
        has_hooks = has_hooks or any(one.pre_hook for one in self._configs)
        timer = getattr(tuner.do_bench, "func", tuner.do_bench)
        has_timer = not str(getattr(timer, "__module__", "")).startswith("triton.")
        if (has_hooks or has_timer) and machine.has_several_ranks():
            raise client.NotCached("ranks may meet in the autotuner's hooks or timing function")

    def _take(self, times: Any, identity: str) -> None:
        times = [_as_time(one) for one in times]
        if len(times) != len(self._configs):
            raise ValueError("the stored times are not those of these candidates")
        winner = self._configs[times.index(min(times))]
        if winner.pre_hook:  # It may set the shape of a tensor descriptor.
            winner.pre_hook({**self._tuner.nargs, **self._launch_of(winner)})
        with contextlib.suppress(sys.modules["triton.errors"].TritonError):
            kernel = self._tuner.fn.run(*self._args, **self._launch_of(winner) | {"warmup": True})
            if kernel is not None and _identity_of(kernel) == identity:
                self._stored = times

    def begin(self) -> None:
        with _ADAPTER.guard():
            mode = sys.modules.get("triton.runtime._async_compile")
            if mode and mode.active_mode.get():
                raise client.NotCached("the program compiles in AsyncCompileMode")
            self._request = client.Request(
                _ADAPTER, self._tuner.base_fn.__name__, self._key_parts()
            )
        if not self._request:
            return
        with _ADAPTER.guard(self._request):
            self._check_hooks()
            self._is_kept = True
            # Programs that trace to different kernels under one source each keep their result.
            for variant in [] if client.tunes_again() else self._request.variants():
                if files := self._request.fetch(variant):
                    self._take(json.loads(bytes(files["json"])), variant)
                if self._stored:
                    return self._request.close()
        with _ADAPTER.guard():
            self._compile_ahead()

    def _compile_ahead(self) -> None:
        values = (*self._args, *self._kwargs.values())
        has_descriptors = any(hasattr(one, "block_shape") for one in values)
        for place, config in enumerate(self._configs):
            # The autotuner meets any such error itself, when it comes to this candidate.
            with contextlib.suppress(Exception):
                if not (config.pre_hook and has_descriptors):
                    self._candidates[place] = self._candidate(config)
        triton_candidates.compile_side_by_side(list(self._candidates.values()))

    def expects(self, tuner: Any, config: Any, args: Any, kwargs: dict[str, Any]) -> bool:
        """A subclass of the autotuner may time in another order, or with other arguments."""
        wanted = (
            self._tuner,
            self._configs[len(self._measured)],
            *self._args,
            *self._kwargs.values(),
        )
        given = (tuner, config, *args, *kwargs.values())
        return [*map(id, wanted)] == [*map(id, given)]

    def time_next(self, measure: Callable[[], Any]) -> Any:
        place = len(self._measured)
        if self._stored:
            self._measured.append(self._stored[place])
            return self._stored[place]
        candidate = self._candidates.pop(place, None)
        with candidate.at_hand() if candidate else contextlib.nullcontext():
            self._measured.append(measure())
        if self._is_kept:
            self._is_kept = False
            with _ADAPTER.guard(self._request):
                kernel = (candidate or self._candidate(self._configs[place])).kernel
                self._identities.append(kernel and _identity_of(kernel))
                self._is_kept = True
        return self._measured[place]

    @property
    def is_finished(self) -> bool:
        return len(self._measured) == len(self._configs)

    def end(self) -> None:
        if not self._request:
            return
        with _ADAPTER.guard(self._request):
            if self._is_kept and self.is_finished and not self._stored:
                times = [_as_time(one) for one in self._measured]
                if (winner := self._identities[times.index(min(times))]) is None:
                    raise client.NotCached("the best candidate was not compiled")
                self._request.store({"json": json.dumps(times).encode()}, winner)
        self._request.close(None if self.is_finished else "failed")


def _forget_results_in_tritons_folder() -> None:
    manager = importlib.import_module("triton.runtime.cache").FileCacheManager
    plain = manager.get_file

    def get_file(self: Any, filename: str) -> Any:
        return None if filename.endswith(".autotune.json") else plain(self, filename)

    manager.get_file = get_file


def install(_: Any) -> None:
    # Triton is still being imported, and has set its version first.
    client.check_version("Triton", sys.modules["triton"].__version__, "3.4", "3.9")
    tuners = sys.modules["triton.runtime.autotuner"].Autotuner
    plain_prune, plain_bench = tuners.prune_configs, tuners._bench
    # Of this thread's latest launch that needed tuning. Launches that need none run no code here.
    latest = threading.local()

    @functools.wraps(plain_prune)
    def prune_configs(self: Any, *args: Any, **kwargs: Any) -> Any:
        configs = plain_prune(self, *args, **kwargs)
        latest.pruned = self, configs
        return configs

    @functools.wraps(plain_bench)
    def bench(self: Any, *args: Any, config: Any, **kwargs: Any) -> Any:
        measure = functools.partial(plain_bench, self, *args, config=config, **kwargs)
        tuner, configs = vars(latest).pop("pruned", (None, None))
        tuning = vars(latest).pop("tuning", None)
        is_first = tuner is self and isinstance(configs, (list, tuple)) and len(configs) > 0
        if is_first:
            tuning = _Tuning(self, list(configs), args, kwargs)
        if not (tuning and tuning.expects(self, config, args, kwargs)):
            return measure()
        goes_on = False
        try:
            if is_first:
                tuning.begin()
            result = tuning.time_next(measure)
            goes_on = not tuning.is_finished
            return result
        finally:
            # A hook may have run another autotuner meanwhile.
            vars(latest).clear()
            if goes_on:
                latest.tuning = tuning
            else:
                tuning.end()

    tuners.prune_configs, tuners._bench = prune_configs, bench
    if client.tunes_again():
        _forget_results_in_tritons_folder()
