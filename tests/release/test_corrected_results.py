"""A stored result whose output has since been corrected is compiled again, and no other is.

Release 0.2.0 made tests/samples/cache_before_corrections from these requests, with CUDA 12.9.
"""

import shutil

import pytest

from support.daemon import Daemon
from support.releases import SAMPLES

STAMP = "__device__ char stamp[] = {};\n"
MATHS = "__global__ void go(float* x) {{ *x = {}; }}\n"
# The source, the header on disk, the arch, and whether the result is still right.
CASES = {
    "date in a comment": ("/* __DATE__ */ // __TIME__\n" + STAMP.format('"a"'), "", "sm_90", True),
    "a digit of the date": ("__device__ int digit = __DATE__[8];", "", "sm_90", False),
    "date in a header": ('#include "a.h"', STAMP.format("__DATE__"), "sm_90", False),
    "time in PTX": ('#include "a.h"', STAMP.format("__TIME__"), "compute_90", False),
    "powf": ('#include "a.h"', MATHS.format("powf(*x, 3)"), "sm_80", True),
    "pow": (MATHS.format("pow(*x, 3)"), "", "sm_90", False),
    "fmax in a header": ('#include "a.h"', MATHS.format("fmax(*x, 3) / 7"), "sm_86", False),
    "std": ("#include <type_traits>\n__global__ void go(std::true_type) {}", "", "sm_90", False),
}


def tier_of(daemon, folder, case):
    source, header, arch, _ = CASES[case]
    (folder / "k.cu").write_text(source)
    (folder / "a.h").write_text(header)
    return daemon.cubin.json("compile", "k.cu", "--arch", arch, cwd=folder)["cache"]


@pytest.mark.since("0.2.0")
def test_only_the_corrected_results_are_compiled_again(release, wheels, tmp_path):
    cache = shutil.copytree(SAMPLES / "cache_before_corrections", tmp_path / "cache")
    with Daemon(toolkits=[wheels], cache_dir=cache) as daemon:
        hits = {case: tier_of(daemon, tmp_path, case) == "disk" for case in CASES}
    assert hits == {case: right for case, (*_, right) in CASES.items()}
