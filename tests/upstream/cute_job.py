# /// script
# dependencies = ["nvidia-cutlass-dsl==4.9.1"]
# [tool.upstream]
# engines = ["cute"]
# ///
"""Compiles a kernel with its launcher, ahead of time."""

import cutlass
from cutlass import cute
from cutlass.cute.runtime import make_fake_compact_tensor


@cute.kernel
def twice(values):
    index, _, _ = cute.arch.thread_idx()
    values[index] = values[index] * 2


@cute.jit
def launch(values):
    twice(values).launch(grid=(1, 1, 1), block=(32, 1, 1))


tensor = make_fake_compact_tensor(cutlass.Float32, (32,))
assert cute.compile(launch, tensor, options="--gpu-arch sm_90a").dump_to_object("twice")
