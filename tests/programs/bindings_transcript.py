"""Compiles good and bad programs with NVIDIA's cuda-bindings, and prints what NVRTC answers."""

from cuda.bindings import nvrtc
from cuda.pathfinder import load_nvidia_dynamic_lib

GOOD = b"template <class T> __global__ void go(T* out) { int unused; *out = VALUE; }"
CASES = [
    (GOOD, [b"-arch=sm_80", b"-DVALUE=1"]),
    (GOOD, [b"-arch=compute_80", b"-DVALUE=2"]),
    (GOOD, [b"-arch=sm_80"]),
    (GOOD, [b"--no-such-option"]),
]

for source, options in CASES:
    _, program = nvrtc.nvrtcCreateProgram(source, b"kernel.cu", 0, [], [])
    nvrtc.nvrtcAddNameExpression(program, b"go<float>")
    print(nvrtc.nvrtcCompileProgram(program, len(options), options))
    print(nvrtc.nvrtcGetLoweredName(program, b"go<float>"))
    for kind in ("ProgramLog", "PTX", "CUBIN"):
        _, size = getattr(nvrtc, f"nvrtcGet{kind}Size")(program)
        output = bytearray(size + 1)
        print(kind, getattr(nvrtc, f"nvrtcGet{kind}")(program, output), output)
    nvrtc.nvrtcDestroyProgram(program)

# CuPy takes its CUDA root, and so its headers, from this.
library = load_nvidia_dynamic_lib("nvrtc")
print(library.abs_path, library.found_via)
