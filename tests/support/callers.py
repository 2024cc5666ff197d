"""Calling a daemon over TCP, and as one of several tenants."""

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from support import rpc, sources
from support.cli import Cubin
from support.daemon import Daemon
from support.processes import wait_until

LOOPBACK = ("--listen", "127.0.0.1:0")


def tcp_address(daemon: Daemon) -> str:
    pattern = r"listening on (127\.0\.0\.1:\d+)"
    found = wait_until(lambda: re.findall(pattern, daemon.log_since_start), "the daemon's port")
    return str(found[-1])


def token_of(tenant: str) -> str:
    return f"{tenant}-0123456789abcdef"


def write_tokens(path: Path, *tenants: str) -> Path:
    path.write_text("".join(f"{tenant} {token_of(tenant)}\n" for tenant in tenants))
    return path


def refusal_of(call: Callable[[], object]) -> Any:
    """The grpc.RpcError that `call` must raise."""
    import grpc

    try:
        call()
    except grpc.RpcError as error:
        return error
    raise AssertionError("the call succeeded")


class Tenant:
    """A caller with `token_of(name)`, through `cubin` or a stock stub."""

    def __init__(self, daemon: Daemon, name: str, cwd: Path | None = None) -> None:
        address, token = tcp_address(daemon), token_of(name)
        self.cubin = Cubin({**daemon.env, "CUBIND_ADDRESS": address, "CUBIND_TOKEN": token}, cwd)
        self.stub = rpc.messages().CompilerStub(rpc.open_channel(address))
        self.metadata = [("authorization", f"Bearer {token}")]

    def call(self, method: str, request: Any) -> Any:
        return getattr(self.stub, method)(request, metadata=self.metadata, timeout=120)

    def compile(self, source: str, **fields: Any) -> Any:
        return self.call("Compile", rpc.request(source, **fields))

    def start(self, source: str, **fields: Any) -> Any:
        """A grpc.Future of the Reply."""
        return self.stub.Compile.future(rpc.request(source, **fields), metadata=self.metadata)


class Guest(Tenant):
    """A caller on TCP with no token, who sends `token_of(name)` as its guest's secret."""

    def __init__(self, daemon: Daemon, name: str, cwd: Path | None = None) -> None:
        super().__init__(daemon, name, cwd)
        env = {"CUBIND_ADDRESS": tcp_address(daemon), "CUBIND_GUEST_SECRET": token_of(name)}
        self.cubin = Cubin({**daemon.env, **env}, cwd)
        self.metadata = [("cubind-guest-secret", token_of(name))]


@contextmanager
def open_stream(stub: Any, metadata: Any = None) -> Iterator[Callable[..., Any]]:
    """Yields a function that sends a ClientMessage's fields, and returns a Question or a Reply."""
    outgoing: SimpleQueue[Any] = SimpleQueue()
    incoming = stub.CompileStream(iter(outgoing.get, None), metadata=metadata, timeout=120)

    def exchange(**fields: Any) -> Any:
        outgoing.put(rpc.messages().ClientMessage(**fields))
        return next(message for message in incoming if not message.HasField("heartbeat"))

    try:
        yield exchange
    finally:
        outgoing.put(None)
        incoming.cancel()


def compile_claiming(
    caller: Tenant, claimed: bytes, sent: bytes, verdict: str = "VERDICT_MISMATCH"
) -> tuple[Any, list[Any]]:
    """Says that value.h holds `claimed`, but sends `sent`. Returns the Reply and the Questions."""
    pb = rpc.messages()
    header = pb.Lookup(
        kind=pb.Lookup.KIND_FILE,
        digest=hashlib.sha256(claimed).digest(),
        size=len(claimed),
        file_id=b"1",
    )
    questions = []
    with open_stream(caller.stub, caller.metadata) as exchange:
        message = exchange(request=rpc.request(sources.USES_HEADER))
        while message.HasField("question"):
            asked = message.question
            questions.append(asked)
            answer = pb.Answer(
                verdicts=[verdict] * len(asked.candidates),
                lookups=[header if p.endswith(b"src/value.h") else {} for p in asked.paths],
                contents=[sent] * len(asked.contents),
            )
            message = exchange(answer=answer)
    return message.reply, questions


@contextmanager
def joined(daemon: Daemon, request: Any) -> Iterator[Callable[[], Any]]:
    """Sends `request`, and proves that it has joined the compile on the daemon's only worker.

    Yields a function that waits for the Reply. This caller has no files.
    """
    pb = rpc.messages()
    outgoing: SimpleQueue[Any] = SimpleQueue()
    outgoing.put(pb.ClientMessage(request=request))
    incoming = daemon.stub.CompileStream(iter(outgoing.get, None), timeout=120)

    def receive(*kinds: str) -> Any:
        for message in incoming:
            if message.HasField("question"):
                question = message.question
                verdicts = [pb.Answer.VERDICT_MATCH] * len(question.candidates)
                answer = pb.Answer(verdicts=verdicts, lookups=[{}] * len(question.paths))
                outgoing.put(pb.ClientMessage(answer=answer))
            elif any(message.HasField(kind) for kind in kinds):
                return message

    try:
        # A heartbeat shows that the request is waiting. One that had not joined would be queued.
        assert receive("heartbeat", "reply").HasField("heartbeat")
        stats = daemon.stats()
        assert (stats["max_workers"], stats["busy_workers"], stats["queued"]) == (1, 1, 0)
        yield lambda: receive("reply").reply
    finally:
        outgoing.put(None)
        incoming.cancel()
