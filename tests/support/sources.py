"""Sources with a known effect on the compiler."""

# Expands to 10^12 tokens, so it runs until it is stopped.
ENDLESS = (
    "#define A0 ;\n" + "".join(f"#define A{i}{f' A{i - 1}' * 10}\n" for i in range(1, 13)) + "A12\n"
)

# Compiles to other code in a process that has compiled with -G or -Ofc.
SENSITIVE = """
struct Args { float w[40]; float* out; };
extern "C" __global__ void go(Args a) { *a.out = a.w[threadIdx.x & 31] + a.w[39]; }
"""

TEMPLATES = """
namespace { __device__ int hidden; }
template <typename T, int N> __global__ void scale(T* x) { int unused; x[0] *= N + hidden++; }
__device__ float table[4];
"""
TEMPLATE_NAMES = ["scale<float, 2>", "scale<double, 3>", "&table"]

# Stores the VALUE that "value.h" defines.
USES_HEADER = '#include "value.h"\nextern "C" __global__ void go(int* out) { *out = VALUE; }\n'
