"""The progress bar of a batch."""

from __future__ import annotations

import sys
import time

from cubind._errors import Error
from cubind._result import Result

_WIDTH = 30
_SECONDS_BETWEEN_DRAWS = 0.1


class ProgressBar:
    """One line on standard error. `total` is 0 if it is not known."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._done = self._cached = self._failed = 0
        self._started = self._drawn = time.monotonic()
        self._draw()

    def count(self, outcome: Result | Error) -> None:
        self._done += 1
        self._failed += isinstance(outcome, Error)
        self._cached += isinstance(outcome, Result) and outcome.cache != "miss"
        if time.monotonic() - self._drawn >= _SECONDS_BETWEEN_DRAWS:
            self._draw()

    def close(self) -> None:
        self._draw(end="\n")

    def _draw(self, end: str = "") -> None:
        self._drawn = time.monotonic()
        count = f"{self._done} done"
        if self._total:
            bar = "#" * min(_WIDTH * self._done // self._total, _WIDTH)
            count = f"[{bar:-<{_WIDTH}}] {self._done}/{self._total}"
        seconds = self._drawn - self._started
        line = f"\rcubind {count}, {self._cached} cached, {self._failed} failed, {seconds:.1f} s"
        print(line, end=end, file=sys.stderr, flush=True)
