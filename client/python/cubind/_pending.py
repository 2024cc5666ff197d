"""Compiles that run in the background."""

from __future__ import annotations

import atexit
import contextlib
import os
import threading
import weakref
from collections import deque
from collections.abc import Generator
from concurrent import futures
from typing import Any

from cubind._errors import CancelledError, Error
from cubind._native import Handle, library
from cubind._request import Request
from cubind._result import Result, outcome_of

# Each compile in flight takes two threads and two descriptors.
_MOST_IN_FLIGHT = 64


class _Cancelled(CancelledError, futures.CancelledError):
    """Both what cubind's callers catch, and what the callers of any Future do."""


class PendingResult(futures.Future[Result]):
    """A compile in the background, made by `compile_async`.

    It is a concurrent.futures.Future, and asyncio takes it wherever it takes a coroutine.
    Cancelling it, or a task that awaits it, ends the compile and frees the daemon's worker.
    """

    def __init__(self, request: Request) -> None:
        super().__init__()
        self.request = request
        self._pid = os.getpid()
        self._pending: Handle | None = None
        self._steps: Generator[Any, Any, Result] | None = None

    def cancel(self) -> bool:
        """Works on a running compile too. False if the compile has already finished."""
        cancelled = super().cancel()
        if cancelled:
            library().cubind_pending_cancel(self._pending)
        return cancelled

    def result(self, timeout: float | None = None) -> Result:
        """Waits for the result, and raises what `compile` would."""
        if self._pid != os.getpid() and not self.done():
            raise _Cancelled("the compile belongs to the parent process; ask again")
        try:
            return super().result(timeout)
        except futures.CancelledError:
            raise _Cancelled("the compile was cancelled") from None

    def __await__(self) -> Generator[Any, Any, Result]:
        import asyncio  # It is slow to import, and most programs have no use for it.

        return (yield from asyncio.wrap_future(self).__await__())

    # These three make it a collections.abc.Coroutine, which asyncio.create_task demands.

    def send(self, value: Any) -> Any:
        self._steps = self._steps or self.__await__()
        return self._steps.send(value)

    def throw(self, *error: Any) -> Any:
        self.cancel()
        return (self._steps or self.__await__()).throw(*error)

    def close(self) -> None:
        self.cancel()

    def _run(self, client: Handle, native: Handle) -> None:
        # The Future stays in its state "pending" throughout, in which it can be cancelled.
        outcome: Result | Exception = CancelledError()
        try:
            if not self.cancelled():
                self._pending = Handle.create("pending", client, native, by="compile_async")
                if self.cancelled():
                    library().cubind_pending_cancel(self._pending)
                outcome = outcome_of(self._pending, self.request)
        except Exception as error:
            outcome = error
        self._pending = None
        self._finish(outcome)

    def _finish(self, outcome: Result | Exception) -> None:
        if not self.set_running_or_notify_cancel():
            return
        if isinstance(outcome, Result):
            self.set_result(outcome)
        else:
            self.set_exception(outcome)


def failed(request: Request, error: Error) -> PendingResult:
    error.request = request
    pending = PendingResult(request)
    pending._finish(error)
    return pending


class Dispatcher:
    """Runs one client's PendingResults in order. Its threads exist only while there is work."""

    def __init__(self) -> None:
        self._reset()
        _DISPATCHERS.add(self)

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._waiting: deque[tuple[PendingResult, Handle, Handle]] = deque()
        self._running: dict[threading.Thread, PendingResult | None] = {}

    def submit(self, request: Request, client: Handle, native: Handle) -> PendingResult:
        pending = PendingResult(request)
        with self._lock:
            if len(self._running) < _MOST_IN_FLIGHT:
                thread = threading.Thread(target=self._work, name="cubind", daemon=True)
                thread.start()
                self._running[thread] = None
            self._waiting.append((pending, client, native))
        return pending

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
