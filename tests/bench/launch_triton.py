"""The Triton kernel of bench.launch. Triton needs its source at the top level of a file."""

from typing import Any

import triton
import triton.language as tl


def _saxpy(a, x, y, n, block: tl.constexpr):  # type: ignore[no-untyped-def]
    i = tl.program_id(0) * block + tl.arange(0, block)
    inside = i < n
    tl.store(y + i, tl.load(y + i, mask=inside) + a * tl.load(x + i, mask=inside), mask=inside)


saxpy: Any = triton.jit(_saxpy)
