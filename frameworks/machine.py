"""What adapters must know of the machine and of the job: its processor, its GPU and its ranks."""

from __future__ import annotations

import ctypes
import functools
import os
import re
import sys
from typing import Any

_MULTIPROCESSOR_COUNT = 16  # A CUdevice_attribute.


@functools.cache
def processor() -> list[str]:
    """The model and the features that a compiler for this machine's CPU may rely on."""
    fields = (
        r"vendor_id|cpu family|model|stepping|cache size|flags|Features|CPU (?:implementer|part)"
    )
    with open("/proc/cpuinfo") as file:
        return sorted(set(re.findall(rf"^(?:{fields})\s*:.*", file.read(), re.MULTILINE)))


@functools.cache
def gpu(index: int) -> str:
    """A GPU's name and size. The framework must have started CUDA."""
    cuda = ctypes.CDLL("libcuda.so.1")
    device, count, name = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(256)
    if error := (
        cuda.cuDeviceGet(ctypes.byref(device), index)
        or cuda.cuDeviceGetName(name, len(name), device)
        or cuda.cuDeviceGetAttribute(ctypes.byref(count), _MULTIPROCESSOR_COUNT, device)
    ):
        raise OSError(f"the driver does not describe GPU {index}: error {error}")
    return f"{name.value.decode()} with {count.value} multiprocessors"


def _largest_of(*variables: str) -> int:
    """Slurm writes a count as in `8(x2),4`."""
    values = (re.match(r"\d+", os.environ.get(name, "")) for name in variables)
    return max((int(value[0]) for value in values if value), default=0)


def _joined_ranks() -> Any:
    """torch.distributed, if this process has joined a group."""
    group: Any = sys.modules.get("torch.distributed")
    return group if group and group.is_available() and group.is_initialized() else None


def _ranks() -> int:
    launched = _largest_of("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_NTASKS")
    group = _joined_ranks()
    return max(launched, int(group.get_world_size()) if group else 1)


def has_several_ranks() -> bool:
    return _ranks() > 1


def local_rank() -> tuple[int, int]:
    """This rank's number on its node, and how many ranks the node has."""
    rank = _largest_of(
        "LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"
    )
    launched = _largest_of(
        "LOCAL_WORLD_SIZE",
        "OMPI_COMM_WORLD_LOCAL_SIZE",
        "MPI_LOCALNRANKS",
        "SLURM_STEP_TASKS_PER_NODE",
    )
    if launched:
        return rank % launched, launched
    # A program that starts its own ranks, as vLLM does, has one for each GPU.
    group = _joined_ranks()
    gpus = sys.modules["torch"].cuda.device_count() if group else 0
    count = min(_ranks(), gpus or 8)
    return (group.get_rank() if group else rank) % count, count
