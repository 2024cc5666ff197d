"""usage: pod_job.py NVRTC NVCC [ENDING]

Compiles once with each of NVRTC, nvcc, gcc and Triton, in the working folder. It prints JSON with a
digest of each output and the daemon's counts, and then ends with exit or with os._exit.
"""

import ctypes
import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

from triton_job import compile_kernel

SOURCE = 'extern "C" __global__ void go(int* out) { *out = 7; }'


def with_nvrtc(library):
    nvrtc, program, size = ctypes.CDLL(library), ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), SOURCE.encode(), b"k.cu", 0, None, None)
    assert nvrtc.nvrtcCompileProgram(program, 1, (ctypes.c_char_p * 1)(b"-arch=sm_90")) == 0
    nvrtc.nvrtcGetCUBINSize(program, ctypes.byref(size))
    image = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetCUBIN(program, image)
    return image.raw


def with_program(compiler, name, text, *options):
    Path(name).write_text(text)
    subprocess.run([compiler, *options, "-c", name, "-o", "out.o"], check=True)
    return Path("out.o").read_bytes()


def main(nvrtc, nvcc, ending="exit"):
    outputs = [
        with_nvrtc(nvrtc),
        with_program(nvcc, "k.cu", SOURCE, "-arch=sm_90"),
        with_program("gcc", "f.c", "int seven(void) { return 7; }"),
        compile_kernel(32)["cubin"].encode(),
    ]
    cubin = Path(os.environ["LD_PRELOAD"].split(":")[-1]).parents[1] / "bin/cubin"
    report = {
        "outputs": [hashlib.sha256(one).hexdigest() for one in outputs],
        "stats": json.loads(subprocess.check_output([cubin, "stats", "--json"])),
        "libraries": sorted({line.split("/")[-1].strip() for line in open("/proc/self/maps")}),
        "pid": os.getpid(),
    }
    print(json.dumps(report), flush=True)
    if ending == "_exit":
        os._exit(0)


main(*sys.argv[1:])
