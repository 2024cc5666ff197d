"""A compile that runs in the background.

This module is imported on first use, since concurrent.futures is slow to import.
"""

from __future__ import annotations

import os
from collections.abc import Generator
from concurrent import futures
from typing import Any

from cubind._errors import CancelledError
from cubind._native import Handle, library
from cubind._request import Request
from cubind._result import Result, outcome_of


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
