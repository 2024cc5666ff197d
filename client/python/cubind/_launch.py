"""The description of a launch that libcubind takes: cubind_launch in cubind/cubind.h."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any

from cubind._errors import InvalidRequestError

# The kernel, the arguments' sizes and their count; the stream; the grid, the block and the cluster;
# the shared memory; the flags.
LAUNCH = struct.Struct("=3Q Q 3I 3I 3I I Q")
CLUSTER, COOPERATIVE, DEPENDENT = 1, 2, 4

# The same bytes from fewer values: the first three fields are packed once, and the cluster and the
# flags are zero.
KERNEL = struct.Struct("=3Q")
PLAIN_LAUNCH_FORMAT = f"={KERNEL.size}s Q 3I 3I 12x I 8x"


def three(dimensions: Any, what: str) -> tuple[int, ...]:
    """Pads with ones. The numbers are not checked yet."""
    if type(dimensions) is int:
        return dimensions, 1, 1
    if type(dimensions) is not tuple:
        dimensions = tuple(dimensions) if isinstance(dimensions, Sequence) else (dimensions,)
    if not 1 <= len(dimensions) <= 3:
        raise InvalidRequestError(f"{what} must be one to three numbers, not {dimensions!r}")
    padded: tuple[int, ...] = dimensions + (1, 1)
    return padded[:3]
