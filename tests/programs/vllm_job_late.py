"""A module of vllm_job.py that only tracing imports."""

SHIFT = 1
