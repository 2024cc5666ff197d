"""Compiles a gradient and some eager operations."""

import os

import jax
import jax.numpy as jnp

# The pod's own program may be using the GPU.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
gradient = jax.jit(jax.grad(lambda x: (x @ x).sum()))(jnp.eye(4))
assert float(gradient.sum()) == 32
