"""Makes the backward graph in an entry of AOTAutograd act as one that this process compiles.

PyTorch compiles a backward graph when it first runs, long after its entry's key was made. What the
program does in between is therefore in no key.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from . import client, inductor_key

# Takes the graph's inputs as one list, which it may empty.
_Compiled = Callable[[list[Any]], Any]
_Compiler = Callable[[Any, list[Any]], _Compiled]


class ForwardSettings:
    """The settings under which a forward graph is compiled. Make it during that compile."""

    def __init__(self) -> None:
        # These come from the `mode` and `options` of torch.compile, and hold for both graphs.
        self._options = {
            name: value
            for call in inductor_key.locals_of_callers("compile_fx")
            for name, value in (call["config_patches"] or {}).items()
        }
        self._then = inductor_key.backward_settings()

    def have_changed(self) -> bool:
        """Whether a backward pass is running, under other settings."""
        torch = sys.modules["torch"]
        if torch._C._current_graph_task_id() == -1:
            return False
        # If the forward graph was compiled under autocast, PyTorch has turned that off by now.
        if torch._C._is_any_autocast_enabled():
            return True
        with torch._inductor.config.patch(self._options):
            return inductor_key.backward_settings() != self._then


def _compiled_again(
    graph: Callable[[], Any], compiler: _Compiler, stored: _Compiled, adapter: client.Adapter
) -> _Compiled:
    """A stored graph has no shapes, so it is compiled for each layout of its inputs."""
    torch = sys.modules["torch"]
    by_layout: dict[str, _Compiled] = {}

    def compile_for(values: list[Any]) -> _Compiled:
        from torch.fx.passes.fake_tensor_prop import FakeTensorProp

        shapes = torch.fx.experimental.symbolic_shapes.ShapeEnv()
        mode = torch._subclasses.FakeTensorMode(
            allow_non_fake_inputs=True, shape_env=shapes, static_shapes=True
        )
        module = graph()
        inputs = [mode.from_tensor(one) if torch.is_tensor(one) else one for one in values]
        with torch._guards.tracing(torch._guards.TracingContext(mode)):
            with torch._C._DisableAutocast():
                FakeTensorProp(module, mode).propagate_dont_convert_inputs(*inputs)
            with torch._dynamo.utils.get_metrics_context():
                return compiler(module, inputs)

    def run(values: list[Any]) -> Any:
        layout = str([(one.shape, one.stride()) for one in values if torch.is_tensor(one)])
        if layout not in by_layout:
            by_layout[layout] = stored
            with adapter.guard():
                by_layout[layout] = compile_for(values)
        return by_layout[layout](values)

    return run


def _sparing_saved_tensors(backward: _Compiled, donated: list[int]) -> _Compiled:
    """An entry's backward graph may overwrite these inputs, since its job had no `retain_graph`.

    A job that has would have compiled another graph. It gets this one, and copies of the tensors.
    """
    torch = sys.modules["torch"]

    def run(values: list[Any]) -> Any:
        if torch._C._autograd._get_current_graph_task_keep_graph():
            for place in donated:
                values[place] = torch._inductor.utils.clone_preserve_strides(values[place])
        return backward(values)

    return run


def adapt(entry: Any, settings: ForwardSettings, adapter: client.Adapter) -> None:
    """Call it when AOTAutograd has found `entry`, and before it loads that."""
    if entry.compiled_bw is None:
        return
    torch, plain = sys.modules["torch"], entry.compiled_bw.post_compile
    donated = entry.runtime_metadata.bw_donated_idxs or []
    call = inductor_key.locals_of_callers("aot_module_simplified")[0]
    compiler = call["bw_compiler"]
    is_compiled_with_forward = (
        entry.compiled_bw.num_symints_saved_for_bw_ > 0
        or call["aot_config"].force_non_lazy_backward_lowering
    )

    def post_compile(*args: Any, **kwargs: Any) -> Any:
        del entry.compiled_bw.post_compile
        stored = _sparing_saved_tensors(plain(*args, **kwargs), donated)

        @functools.cache
        def chosen_at_first_run() -> _Compiled:
            with adapter.guard():
                if not is_compiled_with_forward and settings.have_changed():
                    graph = entry.serialized_bw_module.deserialize
                    return _compiled_again(graph, compiler, stored, adapter)
            return stored

        def run(values: list[Any]) -> Any:
            return chosen_at_first_run()(values)

        vars(run).update(_boxed_call=True)
        return torch._dynamo.disable(run)

    entry.compiled_bw.post_compile = post_compile
    if donated:
        entry.runtime_metadata.bw_donated_idxs = []
