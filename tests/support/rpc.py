"""The API through stock gRPC stubs, which are generated on first use."""

import importlib
import sys
import tempfile
from functools import cache
from types import SimpleNamespace
from typing import Any

from support.build import ROOT


@cache
def messages() -> Any:
    """Every message and enum value of cubind.v1, and CompilerStub, as attributes."""
    from grpc_tools import protoc

    protos = sorted((ROOT / "proto").glob("cubind/v1/*.proto"))
    with tempfile.TemporaryDirectory() as out:
        flags = [f"-I{ROOT / 'proto'}", f"--python_out={out}", f"--grpc_python_out={out}"]
        if protoc.main(["protoc", *flags, *map(str, protos)]) != 0:
            raise RuntimeError("protoc failed")
        names = [f"{proto.stem}_pb2" for proto in protos] + ["compiler_pb2_grpc"]
        sys.path.append(out)
        modules = [importlib.import_module(f"cubind.v1.{name}") for name in names]
        sys.path.remove(out)
    return SimpleNamespace(**{k: v for m in modules for k, v in vars(m).items() if k[0] != "_"})


def open_channel(address: str) -> Any:
    import grpc

    options = {
        "grpc.max_receive_message_length": -1,
        "grpc.enable_http_proxy": 0,
        "grpc.use_local_subchannel_pool": 1,
    }
    return grpc.insecure_channel(address, list(options.items()))


def request(source: str | bytes, arch: str | None = "sm_90", **fields: Any) -> Any:
    """A Request. `headers` may be a dict."""
    if isinstance(fields.get("headers"), dict):
        fields["headers"] = [
            {"name": name, "content": text.encode()} for name, text in fields["headers"].items()
        ]
    if arch and not fields.get("verbatim"):
        fields.setdefault("targets", [{"arch": arch}])
    text = source.encode() if isinstance(source, str) else source
    return messages().Request(source=text, **fields)
