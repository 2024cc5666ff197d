"""CuPy arrays and PyTorch tensors. Neither framework is imported: the caller has done that."""

from __future__ import annotations

import sys
from collections.abc import Collection
from typing import Any, NamedTuple

from cubind._errors import InvalidRequestError


class Array(NamedTuple):
    framework: str
    address: int
    device: int


def as_array(value: Any) -> Array | None:
    """None if `value` belongs to neither framework."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch is not None and isinstance(value, torch.Tensor):
        if not value.is_cuda:
            raise TypeError(
                f"the tensor is on {value.device}; use .cuda(), or .item() for a scalar"
            )
        if value.is_conj() or value.is_neg():
            raise TypeError("the tensor is a lazy view; use .resolve_conj().resolve_neg()")
        contiguous = value.is_contiguous()
        array = Array("torch", value.data_ptr(), value.device.index)
    elif cupy is not None and isinstance(value, cupy.ndarray):
        contiguous = value.flags.c_contiguous
        array = Array("cupy", value.data.ptr, value.device.id)
    else:
        return None
    if not contiguous:
        raise TypeError(
            "the array is not contiguous; pass a contiguous copy or, if the kernel knows its "
            "strides, its address"
        )
    return array


def device_of(arrays: Collection[Array]) -> int | None:
    devices = {array.device for array in arrays}
    if len(devices) > 1:
        raise InvalidRequestError(
            f"the arrays are on the GPUs {sorted(devices)}; move them to one, or give device="
        )
    return devices.pop() if devices else None


def _current_stream_of(framework: str, device: int) -> int:
    if framework == "torch":
        return int(sys.modules["torch"].cuda.current_stream(device).cuda_stream)
    return int(sys.modules["cupy"].cuda.get_current_stream(device).ptr)


def current_stream(arrays: Collection[Array], device: int) -> int:
    """The current stream of the arrays' framework on `device`, or else the default stream."""
    streams = {_current_stream_of(name, device) for name in {array.framework for array in arrays}}
    if len(streams) > 1:
        raise InvalidRequestError("CuPy and PyTorch have different current streams; give stream=")
    return streams.pop() if streams else 0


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
