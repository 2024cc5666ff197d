"""Launching kernels. A launch is often all that a loop does, so the usual case comes first and
cheaply, and the checks that explain a mistake run only after one."""

from __future__ import annotations

import ctypes
import operator
import struct
from collections.abc import Collection, Sequence
from typing import SupportsIndex, Union

from cubind._arguments import Packer, Plan
from cubind._arrays import Framework, stream_handle
from cubind._errors import InvalidRequestError
from cubind._launch import CLUSTER, COOPERATIVE, DEPENDENT, LAUNCH, three
from cubind._modules import Modules, current_device
from cubind._native import check, library, take_error
from cubind._ordering import Ordering
from cubind._shortcut import make_shortcut

Dimensions = Union[SupportsIndex, Sequence[SupportsIndex]]

# Bounds the memory of a program that keeps making new argument types.
_MAX_PLANS = 4096


def _unsigned(value: SupportsIndex, what: str) -> int:
    # ctypes would silently truncate a number that is out of range.
    number = operator.index(value)
    if not 0 <= number < 2**31:
        raise InvalidRequestError(f"{what} must be from 0 to {2**31 - 1}, not {number}")
    return number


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

        An array is passed as its address, if its dtype suits the pointer. A number is converted to
        the parameter's type, or refused if it does not fit. bytes and ctypes structures are passed
        as they are.

        grid, block: one to three numbers. An empty grid launches nothing.
        shared_bytes: dynamic shared memory for each block.
        cluster: blocks per cluster, from sm_90 on. It must divide the grid.
        cooperative: run all blocks at once; see max_cooperative_blocks.
        dependent_launch: the kernel may start before the previous one in the stream ends, and calls
            cudaGridDependencySynchronize to wait for it. From sm_90 on.
        """
        is_usual = device is None and cluster is None and not (cooperative or dependent_launch)
        last = is_usual and self._modules.shortcuts.get(self.name)
        if last and last(grid, block, arguments, shared_bytes, stream):
            return
        plan = self._plan_for(arguments)
        if is_usual:
            for shortcut in [*plan.shortcuts.values()]:
                if shortcut and shortcut(grid, block, arguments, shared_bytes, stream):
                    self._modules.shortcuts[self.name] = shortcut
                    return
        flags = COOPERATIVE * bool(cooperative) | DEPENDENT * bool(dependent_launch)
        shape = three(grid, "grid") + three(block, "block")
        if cluster is None:
            shape += (0, 0, 0)
        else:
            shape, flags = shape + three(cluster, "cluster"), flags | CLUSTER
        self._launch(plan, arguments, shape, shared_bytes, flags, stream, device)

    def _launch(
        self,
        plan: Plan,
        arguments: tuple[object, ...],
        shape: tuple[int, ...],
        shared_bytes: int,
        flags: int,
        stream: object,
        device: int | None,
    ) -> None:
        """Any launch. `shape` has the grid's, the block's and the cluster's three numbers."""
        values = list(arguments)
        devices, frameworks = plan.locate(values), plan.frameworks
        views = plan.views(values) if plan.undecided else None
        if views:
            devices |= {view.device for view in views.values() if view.device is not None}
            frameworks = frameworks | {view.framework for view in views.values() if view.framework}
        device = _only_device(devices) if device is None else _unsigned(device, "device")
        packer = plan.packers.get(device) or self._new_packer(plan, device)

        queue = _framework_stream(frameworks, device) if stream is None else stream_handle(stream)
        ordering = None
        if views:
            if foreign := [view for view in views.values() if not view.framework]:
                ordering = Ordering(foreign, device, queue)
                queue = ordering.stream
            plan.export(values, views, queue or 0)
        for index in plan.locators:
            packer.slots[index].takes(arguments[index])
        packed, sizes = packer.pack(values)
        if device not in plan.shortcuts:
            plan.shortcuts[device] = make_shortcut(plan, packer, device, arguments)

        try:
            launch = LAUNCH.pack(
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

        if ordering:
            ordering.before_launch()
        if error := library().cubind_kernel_launch_ex(launch, packed):
            raise take_error(error)
        if ordering:
            ordering.after_launch()

    def max_cooperative_blocks(
        self, block: Dimensions, *, shared_bytes: int = 0, device: int | None = None
    ) -> int:
        """The most blocks that a launch with `cooperative=True` and no cluster can have on
        `device`, which by default is the calling thread's GPU."""
        threads = (ctypes.c_uint32 * 3)(*(_unsigned(n, "block") for n in three(block, "block")))
        gpu = current_device() if device is None else _unsigned(device, "device")
        function, blocks = self._modules.function(self._image, self._symbol, gpu), ctypes.c_uint32()
        check(
            library().cubind_kernel_max_cooperative_blocks(
                function.handle, threads, _unsigned(shared_bytes, "shared_bytes"), blocks
            )
        )
        return blocks.value

    def _plan_for(self, arguments: tuple[object, ...]) -> Plan:
        plans, key = self._modules.plans, (self.name, *map(type, arguments))
        plan: Plan | None = plans.get(key)
        if plan is None:
            if len(plans) >= _MAX_PLANS:
                plans.clear()
            plans[key] = plan = Plan(self.name, [*map(type, arguments)])
        return plan

    def _new_packer(self, plan: Plan, device: int) -> Packer:
        function = self._modules.function(self._image, self._symbol, device)
        plan.packers[device] = packer = Packer(plan, function)
        return packer
