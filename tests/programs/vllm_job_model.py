"""A constant and an operator for vllm_job.py."""

import os

import torch

SCALE = int(os.environ.get("JOB_SCALE", "2"))
BIAS = 1


@torch.library.custom_op("job::attend", mutates_args=())
def attend(x: torch.Tensor) -> torch.Tensor:
    return x * 3


attend.register_fake(torch.empty_like)
