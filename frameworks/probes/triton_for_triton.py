"""Compiles a softmax ahead of time, which needs no GPU."""

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


def softmax(rows: tl.tensor, width: tl.constexpr) -> None:
    places = rows + tl.program_id(0) * width + tl.arange(0, width)
    row = tl.load(places)
    weights = tl.exp(row - tl.max(row))
    tl.store(places, weights / tl.sum(weights))


source = ASTSource(triton.jit(softmax), {"rows": "*fp32", "width": "constexpr"}, {"width": 128})
assert triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["cubin"]
