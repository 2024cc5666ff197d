"""Keeps a number of requests in flight, and yields each outcome when it is ready."""

from __future__ import annotations

import operator
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Union

from cubind._convert import summary_of
from cubind._errors import Error
from cubind._native import Handle, library
from cubind._progress import ProgressBar
from cubind._request import Request
from cubind._result import Result, outcome_of

Outcomes = Generator[tuple[int, Union[Result, Error]], None, None]
_Running = dict[int, tuple[Handle, Request]]

# Python handles signals only between calls into C, so waits are short.
_WAIT_MS = 20


def run(start: Callable[[Request], Handle], requests: Iterable[Request], jobs: int) -> Outcomes:
    """Closing the generator cancels the compiles that have not finished."""
    running: _Running = {}
    try:
        for index, request in enumerate(requests):
            try:
                running[index] = (start(request), request)
            except Error as error:
                error.request = request
                yield index, error
            while len(running) >= jobs:
                yield from _collect(running)
        while running:
            yield from _collect(running)
    finally:
        # The newest first, so that the daemon does not start a queued one on a freed worker.
        for pending, _ in reversed(running.values()):
            library().cubind_pending_cancel(pending)
        for pending, _ in running.values():
            pending.close()


def _collect(running: _Running) -> Iterator[tuple[int, Result | Error]]:
    """Waits a moment for the oldest compile, and removes all that have finished."""
    wait = library().cubind_pending_wait
    for place, (index, (pending, request)) in enumerate(list(running.items())):
        if wait(pending, _WAIT_MS if place == 0 else 0):
            del running[index]
            yield index, outcome_of(pending, request)


def run_and_report(
    start: Callable[[Request], Handle], requests: Iterable[Request], jobs: int, progress: bool
) -> Outcomes:
    """`run`, with a progress bar if asked for, and with errors that name their request."""
    bar = ProgressBar(operator.length_hint(requests)) if progress else None
    outcomes = run(start, requests, jobs)
    try:
        for index, outcome in outcomes:
            if isinstance(outcome, Error):
                summary = summary_of(outcome.request) if outcome.request else ""
                outcome.index = index
                outcome._heading = f"request {index}{summary and f' ({summary})'}: "
            if bar:
                bar.count(outcome)
            yield index, outcome
    finally:
        outcomes.close()
        if bar:
            bar.close()
