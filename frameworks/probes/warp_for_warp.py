"""Compiles a module ahead of time, which needs no GPU."""

import warp as wp


def twice(values: wp.array[float]) -> None:
    values[wp.tid()] *= 2.0


wp.compile_aot_module(wp.kernel(twice).module, arch=90)
