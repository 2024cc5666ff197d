"""Client's methods as functions, for the daemon at CUBIND_ADDRESS or else the user's own."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal, overload

from cubind._batch import Outcomes
from cubind._client import Client, RequestFields
from cubind._errors import Error
from cubind._request import Content, Request
from cubind._result import Result

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from cubind._pending import PendingResult


@functools.lru_cache(maxsize=8)
def _client_for(address: str | None) -> Client:
    return Client(address or "")


def _client() -> Client:
    return _client_for(os.environ.get("CUBIND_ADDRESS"))


def compile(source: Content | Request, **fields: Unpack[RequestFields]) -> Result:
    return _client().compile(source, **fields)


def compile_async(source: Content | Request, **fields: Unpack[RequestFields]) -> PendingResult:
    return _client().compile_async(source, **fields)


def as_completed(
    requests: Iterable[Request], *, jobs: int = 64, progress: bool = False
) -> Outcomes:
    return _client().as_completed(requests, jobs=jobs, progress=progress)


@overload
def compile_many(
    requests: Iterable[Request],
    *,
    jobs: int = ...,
    return_errors: Literal[False] = ...,
    progress: bool = ...,
) -> list[Result]: ...


@overload
def compile_many(
    requests: Iterable[Request], *, jobs: int = ..., return_errors: bool, progress: bool = ...
) -> list[Result | Error]: ...


def compile_many(
    requests: Iterable[Request],
    *,
    jobs: int = 64,
    return_errors: bool = False,
    progress: bool = False,
) -> Sequence[Result | Error]:
    return _client().compile_many(
        requests, jobs=jobs, return_errors=return_errors, progress=progress
    )


for _function in (compile, compile_async, as_completed, compile_many):
    _method = getattr(Client, _function.__name__)
    _function.__doc__ = _method.__doc__ and _method.__doc__.replace(" client.", " cubind.")
