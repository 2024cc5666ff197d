"""The threads that run a client's background compiles."""

from __future__ import annotations

import atexit
import contextlib
import os
import threading
import weakref
from collections import deque
from typing import TYPE_CHECKING

from cubind._native import Handle

if TYPE_CHECKING:
    from cubind._pending import PendingResult

# Each compile in flight takes two threads and two descriptors.
_MOST_IN_FLIGHT = 64


class Dispatcher:
    """Runs one client's PendingResults in order. Its threads exist only while there is work."""

    def __init__(self) -> None:
        self._reset()
        _DISPATCHERS.add(self)

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._waiting: deque[tuple[PendingResult, Handle, Handle]] = deque()
        self._running: dict[threading.Thread, PendingResult | None] = {}

    def submit(self, pending: PendingResult, client: Handle, native: Handle) -> None:
        with self._lock:
            if len(self._running) < _MOST_IN_FLIGHT:
                thread = threading.Thread(target=self._work, name="cubind", daemon=True)
                thread.start()
                self._running[thread] = None
            self._waiting.append((pending, client, native))

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._running.pop(threading.current_thread(), None)
                    return
                pending, client, native = self._waiting.popleft()
                self._running[threading.current_thread()] = pending
            pending._run(client, native)

    def cancel_all(self) -> None:
        """Returns when every compile has ended."""
        with self._lock:
            running = dict(self._running)
            started = [*filter(None, running.values()), *(job[0] for job in self._waiting)]
        for pending in reversed(started):
            pending.cancel()
        for thread in running:
            # A callback of a PendingResult may close its client, and cannot wait for itself.
            with contextlib.suppress(RuntimeError):
                thread.join()


_DISPATCHERS: weakref.WeakSet[Dispatcher] = weakref.WeakSet()


@atexit.register
def _cancel_at_exit() -> None:
    # No thread may still be inside libcubind when the process unloads it.
    for dispatcher in list(_DISPATCHERS):
        dispatcher.cancel_all()


def _forget_the_parents_threads() -> None:
    for dispatcher in list(_DISPATCHERS):
        dispatcher._reset()


os.register_at_fork(after_in_child=_forget_the_parents_threads)
