# /// script
# dependencies = ["torch==2.16.0", "numpy", "setuptools"]
# [tool.upstream]
# engines = ["inductor"]
# ///
"""Compiles a training step for the CPU, with PyTorch's own kernels in place of C++."""

import torch
import torch._inductor.config

torch._inductor.config.fallback_by_default = True
torch._inductor.config.cpp.vec_isa_ok = False
x = torch.eye(4, requires_grad=True)
torch.compile(lambda x: (x @ x).sum())(x).backward()
assert x.grad.sum() == 32
