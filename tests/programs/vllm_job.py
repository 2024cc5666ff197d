"""Cases that compile a small model as vLLM does, for the CPU; see adapter_cases.py.

Importing vLLM is slow, so each case is a fork. Cases edit copies of the job's other modules.
"""

import contextlib
import functools
import json
import os
import sys
import time
import types
from pathlib import Path

import torch
import vllm.model_executor.model_loader.weight_utils  # noqa: F401 (as an engine does)
from adapter_cases import Spy, rubbish_stored, run_cases
from triton.runtime.build import compile_module_from_src
from vllm.compilation.counter import compilation_counter
from vllm.compilation.decorators import support_torch_compile
from vllm.compilation.passes.utility.fix_functionalization import FixFunctionalizationPass
from vllm.config import (
    CompilationConfig,
    DeviceConfig,
    VllmConfig,
    set_current_vllm_config,
)
from vllm.forward_context import set_forward_context
from vllm.model_executor.models import registry

# Calling PyTorch's own kernels saves seconds of C++.
torch._inductor.config.fallback_by_default = True
torch._inductor.config.cpp.vec_isa_ok = False
# This pass looks up operators that vLLM defines only where there is a GPU.
FixFunctionalizationPass.__call__ = lambda self, graph: build_a_launcher()


@support_torch_compile
class Model(torch.nn.Module):
    gain = 1

    def __init__(self, *, vllm_config, prefix="", offset=0, parts=None):
        super().__init__()
        self.parts = parts
        self.offset, self.limit = offset, vllm_config.scheduler_config.max_num_seqs

    def forward(self, x: torch.Tensor):
        import vllm_job_late
        import vllm_job_model

        x = torch.ops.job.attend(x.sin() * vllm_job_model.SCALE)
        x = self.parts.shift(x * self.parts.rope.scale * self.gain * vllm_job_model.BIAS)
        return x.cos() + (self.offset + self.limit + vllm_job_late.SHIFT)


LAUNCHER = """#include <Python.h>
static struct PyModuleDef launcher = {PyModuleDef_HEAD_INIT, "launcher", NULL, -1};
PyMODINIT_FUNC PyInit_launcher(void) { return PyModule_Create(&launcher); }"""


def build_a_launcher():
    """On a GPU, compiling makes Triton build and load such a module for each kernel."""
    compile_module_from_src(LAUNCHER, "launcher")


def model(offset=0, max_num_seqs=4, scale=1, shift=0):
    import vllm_job_model  # noqa: F401

    compilation = CompilationConfig(
        mode=3,
        compile_sizes=[],
        backend="inductor",
        cudagraph_mode="NONE",
        splitting_ops=["job::attend"],
    )
    config = VllmConfig(
        device_config=DeviceConfig("cpu"), compilation_config=compilation, optimization_level=0
    )
    config.scheduler_config.max_num_seqs = max_num_seqs
    parts = types.SimpleNamespace(
        rope=types.SimpleNamespace(scale=scale), shift=functools.partial(torch.add, other=shift)
    )
    before, x = compilation_counter.clone(), torch.linspace(0, 1, 6)
    with set_current_vllm_config(config), set_forward_context({}, config), torch.no_grad():
        model = Model(vllm_config=config, offset=offset, parts=parts)
        result = model(x)
        return {
            "is_right": torch.allclose(result, model.forward(x)),
            "compiles": compilation_counter.num_aot_compiles - before.num_aot_compiles,
            "graphs": compilation_counter.num_inductor_compiles - before.num_inductor_compiles,
            "ptxas": os.environ.get("TRITON_PTXAS_PATH"),
        }


def facts():
    """Whether vLLM asked a new Python about the class. A stand-in answers, which is quicker."""
    fields = dict.fromkeys(registry._ModelInfo.__dataclass_fields__, False)
    asked = []
    registry._run_in_subprocess = lambda _: asked.append(1) or registry._ModelInfo(**fields)
    facts = registry.ModelRegistry.models["Qwen3ForCausalLM"].inspect_model_cls()
    return {"asked": bool(asked), "is_right": facts == registry._ModelInfo(**fields)}


def attribute(name):
    return model(**{name: 2})


def class_attribute():
    Model.gain = 2
    return model()


def global_value():
    import vllm_job_model

    vllm_job_model.BIAS = 2
    return model()


def configuration():
    return model(max_num_seqs=5)


def variable():
    os.environ["JOB_SCALE"] = "5"
    return model()


def edited(name):
    path = Path(name)
    text = path.read_text()
    path.write_text(text.replace("SHIFT = 1", "SHIFT = 10").replace('"2"', '"20"'))
    try:
        return model()
    finally:
        path.write_text(text)


def package():
    record = Path("site/plugin-1.dist-info/RECORD")
    record.parent.mkdir(parents=True)
    record.write_text("plugin.py,sha256=1,1\n")
    sys.path.append("site")
    return model()


def retuned():
    os.environ["CUBIND_RETUNE"] = "1"
    return model()


def damaged(now):
    with rubbish_stored("zip") if now == "yes" else contextlib.nullcontext():
        return model(offset=7)


def await_file(name):
    while not os.path.exists(name):
        time.sleep(0.1)


def forked(case):
    def run(*words):
        reader, writer = os.pipe()
        if os.fork() == 0:
            try:
                os.write(writer, json.dumps(case(*words)).encode())
            except BaseException:
                sys.excepthook(*sys.exc_info())
            finally:
                os._exit(0)
        os.close(writer)
        return json.loads(os.read(reader, 65536))

    return run


if __name__ == "__main__":
    run_cases(Spy(), {name: forked(case) for name, case in dict(globals()).items()})
