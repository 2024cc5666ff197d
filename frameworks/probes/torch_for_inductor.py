"""Compiles a training step. Without a GPU it calls PyTorch's own kernels, and so needs no g++."""

import torch
import torch._inductor.config

has_gpu = torch.cuda.is_available()
torch._inductor.config.fallback_by_default = not has_gpu
torch._inductor.config.cpp.vec_isa_ok = False
x = torch.eye(4, requires_grad=True, device="cuda" if has_gpu else "cpu")
torch.compile(lambda x: (x @ x).sum())(x).backward()
assert x.grad.sum() == 32
