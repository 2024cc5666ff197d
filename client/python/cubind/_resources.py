"""What each kernel of an image needs of the GPU."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from cubind._native import Handle, decode, library

_REGISTERS, _SHARED_BYTES, _LOCAL_BYTES = range(500, 503)

# What ptxas prints under -v, and under -warn-spills.
_SPILL_REPORT = (
    r"(?:Function properties for (\S+)\n.*stack frame|local memory in function '(\S+)')"
    r", (\d+) bytes spill stores, (\d+) bytes spill loads"
)


@dataclass(frozen=True)
class KernelInfo:
    """One kernel's resources. For a fatbin, each number is the largest among its archs. For PTX
    each is None, since the driver decides them."""

    symbol: str
    """The mangled name."""
    registers: int | None
    """For each thread."""
    shared_bytes: int | None
    """Static shared memory for each block, as cuobjdump counts it: from sm_90 on, that includes
    the 1 KiB that the system reserves."""
    local_bytes: int | None
    """Each thread's stack: spilled registers, and arrays that are indexed at run time."""
    spill_store_bytes: int | None
    """None unless ptxas reported it, as it does with the options `-Xptxas -v`."""
    spill_load_bytes: int | None


class KernelTable(Mapping[str, KernelInfo]):
    """Lists each kernel once, under its name expression if it has one. Its symbol finds it too."""

    def __init__(self, kernels: list[KernelInfo], lowered_names: Mapping[str, str]) -> None:
        by_symbol = {kernel.symbol: kernel for kernel in kernels}
        named = {name: by_symbol[s] for name, s in lowered_names.items() if s in by_symbol}
        expression_of = {symbol: name for name, symbol in lowered_names.items()}
        self._names = [expression_of.get(symbol, symbol) for symbol in by_symbol]
        self._kernels = {**by_symbol, **named}

    def __getitem__(self, name: str) -> KernelInfo:
        if name not in self._kernels:
            raise KeyError(
                f'there is no kernel {name!r}, only {self._names}; declare it extern "C", or give '
                "its name in name_expressions"
            )
        return self._kernels[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return repr(dict(self))


def _spills_in(log: str) -> dict[str, tuple[int, int]]:
    spills: dict[str, tuple[int, int]] = {}
    for verbose, warned, stores, loads in re.findall(_SPILL_REPORT, log):
        most = spills.get(verbose or warned, (0, 0))
        spills[verbose or warned] = max(most[0], int(stores)), max(most[1], int(loads))
    return spills


def read_kernels(image: bytes, log: str) -> list[KernelInfo]:
    lib, spills = library(), _spills_in(log)
    resources = Handle.create("resources", image, len(image))

    def number(field: int, index: int) -> int | None:
        value: int = lib.cubind_resources_number(resources, field, index)
        return None if value < 0 else value

    names = (lib.cubind_resources_kernel(resources, index) for index in itertools.count())
    return [
        KernelInfo(
            symbol,
            number(_REGISTERS, index),
            number(_SHARED_BYTES, index),
            number(_LOCAL_BYTES, index),
            *spills.get(symbol, (None, None)),
        )
        for index, symbol in enumerate(map(decode, iter(names.__next__, None)))
    ]
