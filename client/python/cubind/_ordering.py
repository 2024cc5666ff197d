"""Orders a launch among the work of its arrays' producers."""

from __future__ import annotations

import ctypes
from collections.abc import Collection

from cubind._native import check, library
from cubind._views import LEGACY_STREAM, View


def _is_capturing(device: int, stream: int) -> bool:
    capturing = ctypes.c_int()
    check(library().cubind_stream_is_capturing(device, stream, capturing))
    return bool(capturing.value)


class Ordering:
    """For one launch. `stream` is its stream, or None to take a producer's."""

    def __init__(self, views: Collection[View], device: int, stream: int | None) -> None:
        on_gpus = [(device if view.device is None else view.device, view) for view in views]
        named = [(gpu, view.stream) for gpu, view in on_gpus if view.stream]
        if stream is None:
            stream = next((handle for gpu, handle in named if gpu == device), 0)
        self.stream, self._device = stream, device
        own = (device, stream or LEGACY_STREAM)
        implied = [(gpu, LEGACY_STREAM) for gpu, view in on_gpus if view.names_no_stream]
        implied = [pair for pair in implied if pair != own]
        self._blocks = any(view.hides_stream for view in views)
        # A captured launch does not run now, and waiting for other work would spoil the capture.
        if (implied or self._blocks) and _is_capturing(device, stream):
            implied, self._blocks = [], False
        self._others = [pair for pair in dict.fromkeys(named + implied) if pair != own]

    def before_launch(self) -> None:
        for other in self._others:
            check(library().cubind_stream_wait(self._device, self.stream, *other))

    def after_launch(self) -> None:
        for other in self._others:
            check(library().cubind_stream_wait(*other, self._device, self.stream))
        # Only the host can hold back work in a stream that is not known. The driver can make a
        # whole context wait, but that spoils any capture in it, such as JAX's own.
        if self._blocks:
            check(library().cubind_stream_synchronize(self._device, self.stream))
