"""Compiles a kernel with its launcher ahead of time, which needs no GPU."""

from typing import Any

import cutlass
from cutlass import cute
from cutlass.cute.runtime import make_fake_compact_tensor


@cute.kernel  # type: ignore[untyped-decorator]
def twice(values: cute.Tensor) -> None:
    index, _, _ = cute.arch.thread_idx()
    values[index] = values[index] * 2


@cute.jit  # type: ignore[untyped-decorator]
def launch(values: cute.Tensor) -> None:
    twice(values).launch(grid=(1, 1, 1), block=(32, 1, 1))


tensor: Any = make_fake_compact_tensor(cutlass.Float32, (32,))
cute.compile(launch, tensor, options="--gpu-arch sm_90a")
