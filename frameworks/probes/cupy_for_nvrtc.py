"""Compiles a kernel as CuPy does."""

from cupy.cuda.compiler import compile_using_nvrtc

compile_using_nvrtc(
    'extern "C" __global__ void twice(float* x) { x[threadIdx.x] *= 2; }', arch="90"
)
