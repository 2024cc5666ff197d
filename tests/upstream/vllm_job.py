# /// script
# dependencies = ["vllm==0.36.0"]
# [tool.upstream]
# engines = ["vllm"]
# ///
"""Inspects a model's class, and compiles a small model as vLLM does, for the CPU."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "programs"))
import vllm_job

assert vllm_job.facts()["is_right"] and vllm_job.model()["is_right"]
