"""Compiling, one request at a time or many."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, TypedDict, overload

from cubind._errors import Error, InvalidRequestError
from cubind._native import Handle, library
from cubind._request import (
    Engine,
    Format,
    LinkInput,
    PathName,
    Request,
    Text,
    encode,
    milliseconds,
    to_native,
)
from cubind._result import Result, outcome_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

_ADDRESS, _ALLOW_READ, _SILENCE_LIMIT_MS, _FALLBACK = 100, 101, 110, 111

# Python handles signals only between calls into C, so waits are short.
_WAIT_MS = 20


class RequestFields(TypedDict, total=False):
    """The keywords of `compile`. Request says what they mean."""

    arch: str | Sequence[str] | None
    options: Sequence[str]
    name_expressions: Sequence[str]
    headers: Mapping[str, Text]
    name: PathName
    format: Format
    link: Sequence[LinkInput]
    extra_outputs: Sequence[Format]
    toolkit: str
    driver: str
    drop_unsupported_targets: bool
    verbatim: bool
    working_directory: PathName
    cache_only: bool
    background: bool
    timeout: float | None
    engine: Engine


class Client:
    """A client of one daemon. Threads may share it, and it works after `fork`."""

    def __init__(
        self,
        address: str = "",
        *,
        fallback: bool = False,
        allow_read: Iterable[PathName] = (),
        silence_limit: float = 10,
    ) -> None:
        """
        address: `unix:PATH` or `HOST:PORT`. Empty means CUBIND_ADDRESS or, if that is unset, the
            user's own daemon, which is started when none answers.
        fallback: compile in this process when the daemon fails, unless CUBIND_REQUIRED=1.
        allow_read: what a daemon of another user or machine may read, beside the source's folder
            and the include folders.
        silence_limit: after this many seconds without a heartbeat, the daemon is unavailable.
        """
        if isinstance(allow_read, (str, os.PathLike)):
            raise TypeError(f"allow_read must be a list, such as [{allow_read!r}]")
        options = Handle.create("options")
        options.set_text(_ADDRESS, encode(address, "address"))
        for path in allow_read:
            options.set_text(_ALLOW_READ, os.fsencode(path))
        options.set_number(_SILENCE_LIMIT_MS, milliseconds(silence_limit, "silence_limit"))
        options.set_number(_FALLBACK, bool(fallback))
        self._handle = Handle.create("client", options)

    def compile(self, source: Text, **fields: Unpack[RequestFields]) -> Result:
        """Takes the fields of Request. Raises a cubind.Error if there is no image."""
        return self.compile_many([Request(source, **fields)])[0]

    @overload
    def compile_many(
        self, requests: Iterable[Request], *, jobs: int = ..., return_errors: Literal[False] = ...
    ) -> list[Result]: ...

    @overload
    def compile_many(
        self, requests: Iterable[Request], *, jobs: int = ..., return_errors: bool
    ) -> list[Result | Error]: ...

    def compile_many(
        self, requests: Iterable[Request], *, jobs: int = 64, return_errors: bool = False
    ) -> Sequence[Result | Error]:
        """Keeps up to `jobs` requests in flight, and returns the results in the requests' order.

        The first error is raised and cancels the rest, unless `return_errors` puts each error in
        its result's place.
        """
        if jobs < 1:
            raise InvalidRequestError(f"jobs must be at least 1, not {jobs}")
        outcomes = {}
        with contextlib.closing(self._as_completed(requests, jobs)) as completed:
            for index, outcome in completed:
                if isinstance(outcome, Error) and not return_errors:
                    raise outcome
                outcomes[index] = outcome
        return [outcomes[index] for index in range(len(outcomes))]

    def _as_completed(
        self, requests: Iterable[Request], jobs: int
    ) -> Generator[tuple[int, Result | Error], None, None]:
        running: _Running = {}
        try:
            for index, request in enumerate(requests):
                if not isinstance(request, Request):
                    raise TypeError(f"expected a cubind.Request, not {type(request).__name__}")
                try:
                    pending = Handle.create(
                        "pending", self._handle, to_native(request), by="compile_async"
                    )
                    running[index] = (pending, request)
                except Error as error:
                    yield index, error
                while len(running) >= jobs:
                    yield from _collect(running)
            while running:
                yield from _collect(running)
        finally:
            for pending, _ in running.values():
                pending.close()


_Running = dict[int, tuple[Handle, Request]]


def _collect(running: _Running) -> Iterator[tuple[int, Result | Error]]:
    """Waits a moment for the oldest compile, and removes all that have finished."""
    wait = library().cubind_pending_wait
    for place, (index, (pending, request)) in enumerate(list(running.items())):
        if wait(pending, _WAIT_MS if place == 0 else 0):
            del running[index]
            yield index, outcome_of(pending, request)


@functools.lru_cache(maxsize=8)
def _client_for(address: str | None) -> Client:
    return Client(address or "")


def _default_client() -> Client:
    return _client_for(os.environ.get("CUBIND_ADDRESS"))


def compile(source: Text, **fields: Unpack[RequestFields]) -> Result:
    """Client.compile, with the daemon at CUBIND_ADDRESS or else the user's own."""
    return _default_client().compile(source, **fields)


@overload
def compile_many(
    requests: Iterable[Request], *, jobs: int = ..., return_errors: Literal[False] = ...
) -> list[Result]: ...


@overload
def compile_many(
    requests: Iterable[Request], *, jobs: int = ..., return_errors: bool
) -> list[Result | Error]: ...


def compile_many(
    requests: Iterable[Request], *, jobs: int = 64, return_errors: bool = False
) -> Sequence[Result | Error]:
    """Client.compile_many, with the daemon at CUBIND_ADDRESS or else the user's own."""
    return _default_client().compile_many(requests, jobs=jobs, return_errors=return_errors)
