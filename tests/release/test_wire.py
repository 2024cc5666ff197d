"""A stub that was generated from a release's .proto files keeps working."""

from google.protobuf import descriptor_pb2
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from support import rpc
from support.callers import LOOPBACK, Tenant, refusal_of, write_tokens

Field = descriptor_pb2.FieldDescriptorProto
PUBLIC = ("compiler", "request", "lookup", "explanation", "artifact")


def enum_facts(scope, enums):
    for enum in enums:
        yield from (f"{scope}.{enum.name}.{value.name} = {value.number}" for value in enum.value)


def message_facts(scope, messages):
    for message in messages:
        name = f"{scope}.{message.name}"
        yield f"{name} is a message"
        for field in message.field:
            words = [Field.Label.Name(field.label), field.type_name or Field.Type.Name(field.type)]
            if field.HasField("oneof_index"):
                words.append(f"in oneof {message.oneof_decl[field.oneof_index].name}")
            yield f"{name}.{field.name} = {field.number}: {' '.join(words)}"
        yield from message_facts(name, message.nested_type)
        yield from enum_facts(name, message.enum_type)


def file_facts(file):
    yield from message_facts(file.package, file.message_type)
    yield from enum_facts(file.package, file.enum_type)
    for service in file.service:
        for method in service.method:
            takes = "stream " * method.client_streaming + method.input_type
            gives = "stream " * method.server_streaming + method.output_type
            yield f"{file.package}.{service.name}/{method.name}({takes}) returns ({gives})"


def test_the_daemon_serves_every_released_method_field_and_enum_value(release, daemon):
    served = ProtoReflectionDescriptorDatabase(daemon.channel)
    files = [served.FindFileByName(f"cubind/v1/{name}.proto") for name in PUBLIC]
    # The file's name is the module that generated code imports.
    facts = [f"{file.name}: {fact}" for file in files for fact in file_facts(file)]
    facts += [f"{file.name}: Go package {file.options.go_package}" for file in files]
    release.check("wire", facts + [f"service {name}" for name in served.get_services()])


def test_stored_records_keep_their_fields(release, pb):
    facts = []
    for record in (pb.Entry, pb.Sequences):
        file = descriptor_pb2.FileDescriptorProto()
        record.DESCRIPTOR.file.CopyToProto(file)
        facts += file_facts(file)
    release.check("records", facts)


def test_refusals_keep_their_status_codes(release, start_daemon, extra_toolkit, kernel, tmp_path):
    """test_daemon_workers.py and test_daemon_service.py have those that need a fault."""
    tokens = write_tokens(tmp_path / "tokens", "ada")
    flags = (*LOOPBACK, "--tokens", tokens, "--max-options", 1)
    daemon = start_daemon(*flags, toolkits=[extra_toolkit("13.5")])
    old_driver = [{"arch": "sm_90", "driver_version": 12040}]
    pb = rpc.messages()
    calls = {
        "invalid_request": lambda: daemon.compile(kernel(), options=["--no-such-option"]),
        "unsupported_arch": lambda: daemon.compile(kernel(), "sm_35"),
        "driver_too_old": lambda: daemon.compile(kernel(), None, targets=old_driver),
        "limit_exceeded": lambda: daemon.compile(kernel(), options=["-DA", "-DB"]),
        "not_cached": lambda: daemon.compile(kernel(), cache_only=True),
        "unauthorized": lambda: Tenant(daemon, "ada").call("Stop", pb.StopRequest()),
        "unknown token": lambda: Tenant(daemon, "bob").compile(kernel()),
        "unknown engine": lambda: daemon.compile(kernel(), engine="no-such-engine"),
        "empty Artifact key": lambda: list(
            daemon.stub.ArtifactStream(iter([pb.ArtifactRequest(fetch={})]), timeout=60)
        ),
        "Remember, not verbatim": lambda: daemon.stub.Remember(
            pb.RememberRequest(request=rpc.request(kernel())), timeout=60
        ),
        "CountUncached, unknown engine": lambda: daemon.stub.CountUncached(
            pb.UncachedCalls(engine="no-such-engine", reason="REASON_OPTION"), timeout=60
        ),
    }
    facts = [f"{kind}: {refusal_of(call).code().name}" for kind, call in calls.items()]
    facts.append(f"compile_error: OK, with kind {daemon.compile('nonsense').error.kind}")
    release.check("status_codes", facts)
