"""A user's kernel for inductor_job.py. Its editions differ in what Inductor's key leaves out."""

import os

import triton
import triton.language as tl

CONFIGS = [triton.Config({"BLOCK": size}) for size in (128, 1024)]


@triton.jit
def add(x, total, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(total + places, tl.load(total + places) + tl.load(x + places))


UNDO = {"1": "restore_value", "2": "reset_to_zero"}[os.environ["JOB_EDITION"]]
accumulate = triton.autotune(CONFIGS, key=[], **{UNDO: ["total"]})(add)
