# /// script
# dependencies = ["warp-lang==1.20.1"]
# [tool.upstream]
# engines = ["warp"]
# ///
"""Compiles a module for a GPU ahead of time, and runs it on the CPU."""

import warp as wp


@wp.kernel
def twice(values: wp.array(dtype=float)):
    values[wp.tid()] *= 2.0


wp.compile_aot_module(twice.module, arch=90, module_dir="module")
values = wp.array([3.0], dtype=float, device="cpu")
wp.launch(twice, 1, [values], device="cpu")
assert values.numpy()[0] == 6
