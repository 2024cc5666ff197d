"""An ordinary CuPy script. It prints a digest of each result."""

import hashlib

import cupy as cp
import numpy as np

rng = np.random.default_rng(0)
x = cp.asarray(rng.standard_normal((256, 256), dtype=np.float32))
z = cp.asarray(rng.standard_normal(4096) + 1j * rng.standard_normal(4096))
counts = cp.asarray(rng.integers(0, 100, 4096))

scale = cp.RawModule(
    code="template <class T> __global__ void scale(T* v) { v[threadIdx.x] *= 3; }",
    name_expressions=["scale<float>"],
)
scaled = x[0].copy()
scale.get_function("scale<float>")((1,), (256,), (scaled,))

results = {
    "standardised": (x - x.mean(axis=0)) / x.std(axis=0),
    "largest": x.argmax(axis=1),
    "sorted": cp.sort(x, axis=1),
    "ranks": cp.argsort(counts),
    "running total": cp.cumsum(counts),
    "complex": cp.abs(cp.exp(z) * cp.conj(z)),
    "half": cp.tanh(x.astype(cp.float16)),
    "template": scaled,
}
for name, value in results.items():
    print(name, hashlib.sha256(value.get().tobytes()).hexdigest())
