"""The first GPU, if there is one."""

import ctypes
from dataclasses import dataclass
from functools import cache


@dataclass(frozen=True)
class Gpu:
    name: str
    compute_capability: int  # 90 for 9.0.
    driver_version: int  # 13000 for CUDA 13.0.

    @property
    def arch(self) -> str:
        return f"sm_{self.compute_capability}"


@cache
def find_gpu() -> Gpu | None:
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    device, major, minor, driver = (ctypes.c_int() for _ in range(4))
    if cuda.cuInit(0) != 0 or cuda.cuDeviceGet(ctypes.byref(device), 0) != 0:
        return None
    name = ctypes.create_string_buffer(256)
    cuda.cuDeviceGetName(name, len(name), device)
    cuda.cuDeviceComputeCapability(ctypes.byref(major), ctypes.byref(minor), device)
    cuda.cuDriverGetVersion(ctypes.byref(driver))
    return Gpu(name.value.decode(), major.value * 10 + minor.value, driver.value)
