"""CUtensorMap arguments, which describe an array to the Tensor Memory Accelerator."""

from __future__ import annotations

import ctypes
import operator
from collections.abc import Sequence
from typing import NoReturn, SupportsIndex

from cubind._errors import InvalidRequestError
from cubind._modules import current_device
from cubind._native import check, library
from cubind._views import NO_STREAM, Layout, view_of

# CUtensorMapDataType. Any other type is copied as the unsigned integer of its size.
DATA_TYPES = {
    "uint8": 0,
    "uint16": 1,
    "uint32": 2,
    "int32": 3,
    "uint64": 4,
    "int64": 5,
    "float16": 6,
    "float32": 7,
    "float64": 8,
    "bfloat16": 9,
}
# In bytes, in the order of CUtensorMapSwizzle and CUtensorMapL2promotion.
SWIZZLES = (0, 32, 64, 128)
L2_PROMOTIONS = (0, 64, 128, 256)


def _require(holds: bool, rule: str, actual: object) -> None:
    if not holds:
        raise InvalidRequestError(f"cannot make a tensor map: {rule}, not {actual}")


def _outer_strides(layout: Layout) -> list[int]:
    """In bytes, for every axis but the last."""
    *strides, last = layout.strides or layout.dense_strides()
    adjacent = last == layout.item_size or layout.shape[-1] == 1
    _require(adjacent, f"the last axis must have a stride of {layout.item_size} bytes", last)
    span = layout.item_size * layout.shape[-1]
    for axis in reversed(range(len(strides))):
        # Frameworks give an axis of length 1 any stride, and the driver still checks it.
        if layout.shape[axis] == 1:
            strides[axis] = -(-span // 16) * 16
        span = strides[axis] * layout.shape[axis]
    aligned = all(stride % 16 == 0 and 0 <= stride < 2**40 for stride in strides)
    _require(aligned, "strides must be multiples of 16 bytes, below 2**40", strides)
    return strides


def _check_box(layout: Layout, box: Sequence[int], swizzle: int) -> None:
    shape = tuple(layout.shape)
    _require(1 <= len(shape) <= 5, "the array must have 1 to 5 axes", len(shape))
    _require(all(1 <= n <= 2**32 for n in shape), "each axis must have 1 to 2**32 items", shape)
    _require(len(box) == len(shape), f"box must have {len(shape)} numbers", len(box))
    _require(all(1 <= n <= 256 for n in box), "each number in box must be 1 to 256", box)
    row = box[-1] * layout.item_size
    _require(row % 16 == 0, "a row of the box must be a multiple of 16 bytes", row)
    _require(swizzle in SWIZZLES, f"swizzle must be one of {SWIZZLES}", swizzle)
    _require(not 0 < swizzle < row, f"a row of the box must fit the swizzle's {swizzle} bytes", row)


class TensorMap:
    """The argument for a `const __grid_constant__ CUtensorMap` parameter. Needs sm_90 or later.

        kernel(grid, block, cubind.TensorMap(matrix, box=(64, 32), swizzle=128), out)

    It keeps the array alive, and stands for it when a launch chooses its GPU and stream.
    `bytes(tensor_map)` is the CUtensorMap.
    """

    def __init__(
        self,
        array: object,
        box: Sequence[SupportsIndex],
        *,
        swizzle: int = 0,
        l2_promotion: int = 0,
        fill_nan: bool = False,
    ) -> None:
        """
        array: any GPU array that a kernel takes. Only its last axis must be contiguous.
        box: the shape of the tile that one copy moves, in the order of `array.shape`. The kernel
            gives its coordinates in the opposite order, with the last axis first.
        swizzle: 0, 32, 64 or 128 bytes.
        l2_promotion: 0, 64, 128 or 256 bytes.
        fill_nan: read NaN outside the array, instead of zero.
        """
        view = view_of(array)
        if view is None:
            raise TypeError(f"a tensor map needs a GPU array, not {type(array).__name__}")
        layout, tile = view.layout(NO_STREAM), [operator.index(n) for n in box]
        _check_box(layout, tile, swizzle)
        strides = _outer_strides(layout)
        data_type = DATA_TYPES.get(layout.dtype, DATA_TYPES.get(f"uint{8 * layout.item_size}"))
        _require(data_type is not None, "items must have 1, 2, 4 or 8 bytes", layout.item_size)
        _require(layout.address % 16 == 0, "the address must be a multiple of 16", layout.address)
        is_float = layout.dtype in DATA_TYPES and "float" in layout.dtype
        _require(is_float or not fill_nan, "fill_nan needs floats of 16 to 64 bits", layout.dtype)
        promotes = l2_promotion in L2_PROMOTIONS
        _require(promotes, f"l2_promotion must be one of {L2_PROMOTIONS}", l2_promotion)

        encoded = ctypes.create_string_buffer(128)
        check(
            library().cubind_tensor_map_encode(
                current_device() if view.device is None else view.device,
                encoded,
                data_type,
                len(tile),
                layout.address,
                (ctypes.c_uint64 * 5)(*reversed(layout.shape)),
                (ctypes.c_uint64 * 5)(*reversed(strides)),
                (ctypes.c_uint32 * 5)(*reversed(tile)),
                SWIZZLES.index(swizzle),
                L2_PROMOTIONS.index(l2_promotion),
                bool(fill_nan),
            )
        )
        self.array = array
        self._encoded = encoded.raw
        # A protocol's view is valid for one launch, because it tells which work to wait for.
        self._lasting_view = view if view.framework else None

    def __bytes__(self) -> bytes:
        return self._encoded

    def __reduce__(self) -> NoReturn:
        raise TypeError("a cubind.TensorMap holds an address, so it cannot be pickled or copied")
