"""An ordinary cuda.core script, which prints 32 squares. Its argument is `cubin` or `ptx`."""

import ctypes
import sys

from cuda.core import (
    Device,
    LaunchConfig,
    LegacyPinnedMemoryResource,
    Program,
    ProgramOptions,
    launch,
)

SOURCE = """
template <class T> __global__ void squares(T* out) { out[threadIdx.x] = threadIdx.x * threadIdx.x; }
"""

device = Device()
device.set_current()
stream = device.create_stream()
program = Program(SOURCE, code_type="c++", options=ProgramOptions(arch=f"sm_{device.arch}"))
code = program.compile(sys.argv[1] if sys.argv[1:] else "cubin", name_expressions=["squares<int>"])
buffer = LegacyPinnedMemoryResource().allocate(32 * 4)
launch(stream, LaunchConfig(grid=1, block=32), code.get_kernel("squares<int>"), buffer)
stream.sync()
print(list((ctypes.c_int * 32).from_address(int(buffer.handle))))
