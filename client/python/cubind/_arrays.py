"""CuPy arrays and PyTorch tensors. Neither framework is imported: the caller has done that.

Both also speak the protocols of _views.py, but their own attributes are several times as quick to
read, and a framework knows its current stream.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

NOT_CONTIGUOUS = (
    "the array is not contiguous; pass a contiguous copy or, if the kernel knows its strides, its "
    "address"
)


class Expressions(NamedTuple):
    """A Framework's functions as text, for the functions that _shortcut.py writes."""

    is_usual: str
    """True if `locate` takes `{array}` and finds it on `gpu`, and its dtype suits the parameter.
    `{dtype}` is a real dtype that does, and `{takes}(array)` decides for any other."""
    address: str
    """Evaluated after `is_usual`."""
    stream: str
    """May use `current_stream`, or the framework's module `cuda`."""


_TORCH = Expressions(
    "{array}.is_cuda and {array}.get_device() == gpu and {array}.is_contiguous()"
    " and ({array}.dtype is {dtype} or {takes}({array}) and not {array}.is_conj())"
    " and not {array}.is_neg()",
    "{array}.data_ptr()",
    "current_stream(gpu)",
)
# Unlike `flags` and `device`, the first two attributes make no object. CuPy does not document them,
# so a launch that finds one missing takes the longer way.
_CUPY = Expressions(
    "{array}._c_contiguous and ({array}_data := {array}.data).device_id == gpu"
    " and ({array}.dtype is {dtype} or {takes}({array}))",
    "{array}_data.ptr",
    "cuda.get_current_stream(gpu).ptr",
)


class Framework(NamedTuple):
    name: str
    locate: Callable[..., tuple[int, int]]
    """`locate(array, strided=False)` is its address and its GPU, or raises TypeError."""
    current_stream: Callable[[int], int]
    """Takes a GPU."""
    expressions: Expressions


def _locate_tensor(tensor: Any, strided: bool = False) -> tuple[int, int]:
    if not tensor.is_cuda:
        raise TypeError(f"the tensor is on {tensor.device}; use .cuda(), or .item() for a scalar")
    if tensor.is_conj() or tensor.is_neg():
        raise TypeError("the tensor is a lazy view; use .resolve_conj().resolve_neg()")
    if not (strided or tensor.is_contiguous()):
        raise TypeError(NOT_CONTIGUOUS)
    return tensor.data_ptr(), tensor.device.index


def _locate_cupy_array(array: Any, strided: bool = False) -> tuple[int, int]:
    if not (strided or array.flags.c_contiguous):
        raise TypeError(NOT_CONTIGUOUS)
    return array.data.ptr, array.device.id


def items_of(array: Any) -> tuple[str, int]:
    """The name of a framework's array's dtype, and its size."""
    size = array.element_size() if hasattr(array, "element_size") else array.itemsize
    return str(array.dtype).removeprefix("torch."), size


def _torch_stream(device: int) -> int:
    return int(sys.modules["torch"].cuda.current_stream(device).cuda_stream)


def _cupy_stream(device: int) -> int:
    handle: int = sys.modules["cupy"].cuda.get_current_stream(device).ptr
    return handle


def framework_of(array_type: type) -> Framework | None:
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch is not None and issubclass(array_type, torch.Tensor):
        # The private function is the one that Triton and Inductor call: it makes no Stream object.
        quick = getattr(getattr(torch, "_C", None), "_cuda_getCurrentRawStream", _torch_stream)
        return Framework("torch", _locate_tensor, quick, _TORCH)
    if cupy is not None and issubclass(array_type, cupy.ndarray):
        return Framework("cupy", _locate_cupy_array, _cupy_stream, _CUPY)
    return None


def stream_handle(stream: Any) -> int:
    if isinstance(stream, int):
        return stream
    if protocol := getattr(stream, "__cuda_stream__", None):
        return int((protocol() if callable(protocol) else protocol)[1])
    for attribute in ("cuda_stream", "ptr"):
        if hasattr(stream, attribute):
            return int(getattr(stream, attribute))
    raise TypeError(
        f"stream must be a CuPy, PyTorch or cuda.core stream, not {type(stream).__name__}"
    )
