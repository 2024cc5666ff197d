"""Launching kernels. A launch is often all that a loop does, so the usual case comes first and
cheaply, and the checks that explain a mistake run only after one."""

from __future__ import annotations

import ctypes
import functools
import operator
import struct
from collections.abc import Callable, Collection, Sequence
from typing import Any, SupportsIndex, Union

from cubind._arguments import NOT_QUICK, Packer, Plan
from cubind._arrays import Framework, stream_handle
from cubind._errors import InvalidRequestError
from cubind._modules import Modules, current_device
from cubind._native import check, library, take_error
from cubind._views import LEGACY_STREAM, View

Dimensions = Union[SupportsIndex, Sequence[SupportsIndex]]

# cubind_launch in cubind/cubind.h, and its flags.
_LAUNCH = struct.Struct("=4Q 3I 3I 3I I Q")
_CLUSTER, _COOPERATIVE, _DEPENDENT = 1, 2, 4

# Bounds the memory of a program that keeps making new argument types.
_MAX_PLANS = 4096


def _unsigned(value: SupportsIndex, what: str) -> int:
    # ctypes would silently truncate a number that is out of range.
    number = operator.index(value)
    if not 0 <= number < 2**31:
        raise InvalidRequestError(f"{what} must be from 0 to {2**31 - 1}, not {number}")
    return number


def _three(dimensions: Any, what: str) -> tuple[int, ...]:
    """Pads with ones. The numbers are not checked yet."""
    if type(dimensions) is int:
        return dimensions, 1, 1
    if type(dimensions) is not tuple:
        dimensions = tuple(dimensions) if isinstance(dimensions, Sequence) else (dimensions,)
    if not 1 <= len(dimensions) <= 3:
        raise InvalidRequestError(f"{what} must be one to three numbers, not {dimensions!r}")
    padded: tuple[int, ...] = dimensions + (1, 1)
    return padded[:3]


def _only_device(devices: set[int]) -> int:
    if len(devices) > 1:
        raise InvalidRequestError(
            f"the arrays are on the GPUs {sorted(devices)}; move them to one, or give device="
        )
    return devices.pop() if devices else current_device()


def _framework_stream(frameworks: Collection[Framework], device: int) -> int | None:
    stream = None
    for framework in frameworks:
        current = framework.current_stream(device)
        if stream is not None and stream != current:
            raise InvalidRequestError(
                "CuPy and PyTorch have different current streams; give stream="
            )
        stream = current
    return stream


def _producer_streams(views: Collection[View], device: int) -> list[tuple[int, int]]:
    """Each stream that an array's producer works in, as a GPU and a handle."""
    pairs = [(device if v.device is None else v.device, v.stream) for v in views if v.stream]
    return list(dict.fromkeys(pairs))


def _shortcut(plan: Plan, packer: Packer, device: int) -> Callable[..., bool] | None:
    """Kernel.__call__ for one framework's arrays on `device`, with no cluster or other option.

    The function returns False, having launched nothing, if the call is of another kind or wrong.
    It must not outlive `packer`.
    """
    pack = packer.pack_quickly
    if pack is None or len(plan.frameworks) != 1 or plan.undecided:
        return None
    ((_, locate, current_stream),) = plan.frameworks
    arrays, launch = list(plan.locators), library().cubind_kernel_launch_ex
    describe = functools.partial(
        _LAUNCH.pack, packer.kernel, ctypes.addressof(packer.sizes), len(plan.types)
    )

    def shortcut(grid: Any, block: Any, values: list[Any], shared: int, stream: object) -> bool:
        try:
            for index in arrays:
                values[index], gpu = locate(values[index])
                if gpu != device:
                    return False
            x, y, z = (grid, 1, 1) if type(grid) is int else _three(grid, "grid")
            bx, by, bz = (block, 1, 1) if type(block) is int else _three(block, "block")
            queue = current_stream(device) if stream is None else stream_handle(stream)
            described, packed = (
                describe(queue, x, y, z, bx, by, bz, 0, 0, 0, shared, 0),
                pack(*values),
            )
        except (TypeError, *NOT_QUICK):
            return False
        if not (x and y and z):
            return False
        if error := launch(described, packed):
            raise take_error(error)
        return True

    return shortcut


class Kernel:
    """Made by Result.kernel. The image is loaded on a GPU at the first launch there, and stays
    until the Result and all its Kernels are gone."""

    def __init__(self, name: str, symbol: str, image: bytes, modules: Modules) -> None:
        self.name = name
        self._symbol, self._image, self._modules = symbol, image, modules

    def __repr__(self) -> str:
        return f"<cubind.Kernel {self.name}>"

    def __call__(
        self,
        grid: Dimensions,
        block: Dimensions,
        *arguments: object,
        shared_bytes: int = 0,
        stream: object = None,
        device: int | None = None,
        cluster: Dimensions | None = None,
        cooperative: bool = False,
        dependent_launch: bool = False,
    ) -> None:
        """Queues the kernel on the arrays' GPU and their framework's current stream.

            saxpy(4, 256, 2, x, y, len(x))

        An array is passed as its address. A number is converted to the parameter's type, or refused
        if it does not fit. bytes and ctypes structures are passed as they are.

        grid, block: one to three numbers. An empty grid launches nothing.
        shared_bytes: dynamic shared memory for each block.
        cluster: blocks per cluster, from sm_90 on. It must divide the grid.
        cooperative: run all blocks at once; see max_cooperative_blocks.
        dependent_launch: the kernel may start before the previous one in the stream ends, and calls
            cudaGridDependencySynchronize to wait for it. From sm_90 on.
        """
        key = (self.name, *map(type, arguments))
        plan = self._modules.plans.get(key) or self._new_plan(key)
        is_usual = device is None and cluster is None and not (cooperative or dependent_launch)
        shortcut = plan.shortcut
        if is_usual and shortcut and shortcut(grid, block, [*arguments], shared_bytes, stream):
            return

        values = list(arguments)
        devices, frameworks = plan.locate(values), plan.frameworks
        views = plan.views(values) if plan.undecided else None
        if views:
            devices |= {view.device for view in views.values() if view.device is not None}
            frameworks = frameworks | {view.framework for view in views.values() if view.framework}
        device = _only_device(devices) if device is None else _unsigned(device, "device")
        packer = plan.packers.get(device) or self._new_packer(plan, device)
        if is_usual:
            plan.shortcut = _shortcut(plan, packer, device)

        queue = _framework_stream(frameworks, device) if stream is None else stream_handle(stream)
        others: Sequence[tuple[int, int]] = ()
        if views:
            producers = _producer_streams(views.values(), device)
            if queue is None:
                queue = next((handle for gpu, handle in producers if gpu == device), 0)
            others = [pair for pair in producers if pair != (device, queue or LEGACY_STREAM)]
            plan.export(values, views, queue)
        packed, sizes = packer.pack(values)

        shape, flags = _three(grid, "grid") + _three(block, "block"), 0
        if cluster is None:
            shape += (0, 0, 0)
        else:
            shape, flags = shape + _three(cluster, "cluster"), _CLUSTER
        if cooperative or dependent_launch:
            flags |= _COOPERATIVE * bool(cooperative) | _DEPENDENT * bool(dependent_launch)
        try:
            launch = _LAUNCH.pack(
                packer.kernel,
                ctypes.addressof(sizes),
                len(values),
                queue or 0,
                *shape,
                shared_bytes,
                flags,
            )
        except struct.error:
            names = ["grid"] * 3 + ["block"] * 3 + ["cluster"] * 3 + ["shared_bytes"]
            for number, what in zip((*shape, shared_bytes), names):
                _unsigned(number, what)
            raise InvalidRequestError(f"{queue} is not a stream's handle") from None
        if 0 in shape[:3]:
            return

        for other in others:
            check(library().cubind_stream_wait(device, queue, *other))
        if error := library().cubind_kernel_launch_ex(launch, packed):
            raise take_error(error)
        for other in others:
            check(library().cubind_stream_wait(*other, device, queue))

    def max_cooperative_blocks(
        self, block: Dimensions, *, shared_bytes: int = 0, device: int | None = None
    ) -> int:
        """The most blocks that a launch with `cooperative=True` and no cluster can have on
        `device`, which by default is the calling thread's GPU."""
        threads = (ctypes.c_uint32 * 3)(*(_unsigned(n, "block") for n in _three(block, "block")))
        gpu = current_device() if device is None else _unsigned(device, "device")
        function, blocks = self._modules.function(self._image, self._symbol, gpu), ctypes.c_uint32()
        check(
            library().cubind_kernel_max_cooperative_blocks(
                function.handle, threads, _unsigned(shared_bytes, "shared_bytes"), blocks
            )
        )
        return blocks.value

    def _new_plan(self, key: tuple[Any, ...]) -> Plan:
        plans = self._modules.plans
        if len(plans) >= _MAX_PLANS:
            plans.clear()
        plans[key] = plan = Plan(self.name, key[1:])
        return plan

    def _new_packer(self, plan: Plan, device: int) -> Packer:
        function = self._modules.function(self._image, self._symbol, device)
        # A packer is never replaced, because another thread's shortcut may point into it.
        return plan.packers.setdefault(device, Packer(plan, function))
