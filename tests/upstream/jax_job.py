# /// script
# dependencies = [
#   "jax==0.12.2; python_version >= '3.12'",
#   "jax==0.10.2; python_version < '3.12'",
# ]
# [tool.upstream]
# engines = ["jax"]
# ///
"""Compiles a gradient and some eager operations, for the CPU."""

import jax
import jax.numpy as jnp

gradient = jax.jit(jax.grad(lambda x: (x @ x).sum()))(jnp.eye(4))
assert float(gradient.sum()) == 32
