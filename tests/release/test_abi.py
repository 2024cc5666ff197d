"""A C or C++ program that was built against a release still links, runs and compiles."""

import re
import subprocess

import pytest

from support.build import BUILD, ROOT

INCLUDE = ROOT / "client/include"

# With all of their fields, in order. A struct cannot gain one, even in its padding: a program that
# is already built would leave it uninitialised.
STRUCTS = {
    "Capabilities": "toolkits choices refusal",
    "Choice": "asked arch toolkit reason",
    "ClientOptions": "address allow_read silence_limit fallback credentials",
    "CompileReads": "paths timestamps",
    "Credentials": "server_ca server_name client_cert client_key token token_file "
    "allow_clear_tokens",
    "Dim3": "x y z",
    "Error": "kind message retry_after",
    "Header": "name content",
    "Kernel::Argument": "value size",
    "KernelParameter": "kind size",
    "LaunchConfig": "grid block shared_bytes stream",
    "LaunchOptions": "cluster cooperative dependent_launch",
    "LinkInput": "kind name content",
    "PathRead": "path kind digest same_as mtime",
    "Request": "source name options headers name_expressions target format "
    "drop_unsupported_targets toolkit link verbatim working_directory extra_outputs omit_image "
    "cache_only background timeout report_reads",
    "Result": "error image format outputs lowered_names log notes cache key toolkit toolkit_digest "
    "choices effective_options reads compile_time in_process",
    "Target": "arch gpu gpu_name driver_version",
    "ToolkitInfo": "version digest library archs include_folders can_link can_pack",
    "cubind_launch": "kernel sizes count stream grid block cluster shared_bytes flags",
}

# With their private fields, which inline functions read, copy and destroy in the user's program.
CLASSES = {
    "Buffer": "memory_ context_ size_",
    "Client": "impl_",
    "Expected<Dim3>": "state_",
    "Kernel": "image_ function_ name_",
    "Module": "image_ lowered_names_",
    "PendingResult": "state_",
}

ENUMS = {
    "Cache": "kNone kMemory kDisk kShared kJoined kMiss",
    "ErrorKind": "kCompileError kInvalidRequest kUnsupportedArch kDriverTooOld kLimitExceeded "
    "kUnavailable kUnauthorized kOverloaded kTimeout kOutOfMemory kCompilerCrashed kCancelled "
    "kNotCached",
    "Format": "kAuto kCubin kPtx kLtoIr kFatbin",
    "LinkInput::Kind": "kSource kObject kLibrary",
    "ParameterKind": "kUnknown kBool kSigned kUnsigned kInteger kFloat kBFloat16 kFloatPair "
    "kPointer kConstPointer kStruct",
    "PathRead::Kind": "kAbsent kFolder kFile",
}

# A symbol's name has neither its return type nor its default arguments, and inline code has none.
CALLS = """
    Name(ErrorKind{})
    Name(Format{})
    Name(Cache{})
    A<Error>().Retryable()
    static_cast<bool>(A<Result>())
    static_cast<bool>(A<Expected<Dim3>>())
    *A<Expected<Dim3>>()
    A<Expected<Dim3>>()->x
    A<Expected<Dim3>>().error()
    Client()
    Client(ClientOptions{})
    A<Client>().Compile({"source"})
    A<Client>().CompileAsync({"source"})
    A<Client>().Find({"source"})
    A<Client>().GetCapabilities()
    A<Client>().AddToolkit("path")
    A<Client>().MatchToolkit("path")
    std::declval<PendingResult&>().Cancel()
    A<PendingResult>().WaitFor({})
    A<PendingResult>().Get()
    CurrentTarget()
    FoldGrid(1, 1)
    LoadKernel(Result{}, "name")
    Synchronize()
    A<Kernel>().Launch({{1}, {32}}, 2.0F, 1)
    A<Kernel>().LaunchWith({}, nullptr, 0)
    A<Kernel>().LaunchEx({{2}, {32}}, {Dim3{2}}, 2.0F, 1)
    A<Kernel>().LaunchExWith({}, {}, nullptr, 0)
    A<Kernel>().MaxCooperativeBlocks({32})
    A<Kernel>().parameters()
    A<Kernel>().handle()
    Module::Load("image")
    Module::Load(nullptr, 0)
    Module::Load(Result{})
    Module::LoadWithPtx("image", "ptx")
    A<Module>().GetKernel("name")
    A<Module>().handle()
    Buffer::Allocate(1)
    Buffer::From(std::vector<int>())
    A<Buffer>().ToVector<int>()
    A<Buffer>().Write(nullptr, 0)
    A<Buffer>().Read(nullptr, 0)
    A<Buffer>().data()
    A<Buffer>().size()
"""


def output_of(*command, input=None):
    done = subprocess.run(command, input=input, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def statements():
    """The body of a program that prints the facts, with the macros of describe_abi.h."""
    for name, fields in (STRUCTS | CLASSES).items():
        yield f"TYPE({name});"
        yield from (f"FIELD({name}, {field});" for field in fields.split())
    for name, fields in STRUCTS.items():
        yield f"{{ auto [{', '.join(fields.split())}] = {name}{{}}; }}"
        yield from (f"DEFAULT({name}, {field});" for field in fields.split())
    for name, values in ENUMS.items():
        yield f"TYPE({name});"
        yield from (f"CONSTANT({name}::{value});" for value in values.split())
    yield from (f"TYPE_OF({call.strip()});" for call in CALLS.strip().splitlines())
    c_header = output_of("cc", "-E", "-P", f"-I{INCLUDE}", INCLUDE / "cubind/cubind.h")
    yield from (f"CONSTANT({name});" for name in re.findall(r"\bCUBIND_\w+", c_header))
    yield from (f"TYPE_OF({name});" for name in re.findall(r"\b(cubind_\w+)\(", c_header))


def test_types_keep_their_layout_and_functions_their_signatures(release, tmp_path):
    body = "\n".join(statements())
    source = f'#include "describe_abi.h"\nusing namespace cubind;\nint main() {{\n{body}\n}}\n'
    flags = ["-std=c++17", "-w", "-fno-access-control", f"-I{INCLUDE}", f"-I{ROOT}/tests/release"]
    output_of("c++", *flags, "-xc++", "-", "-o", tmp_path / "describe", input=source)
    release.check("abi", output_of(tmp_path / "describe").splitlines())


@pytest.mark.parametrize("library", ["libcubind.so", "libcubind-shim.so"])
def test_libraries_keep_their_names_and_symbols(release, library):
    path = BUILD / "lib" / library
    facts = [f"soname {n}" for n in re.findall(r"SONAME +(\S+)", output_of("objdump", "-p", path))]
    for line in output_of("nm", "--dynamic", "--defined-only", "--demangle", path).splitlines():
        _, kind, name = line.split(maxsplit=2)
        # Weak symbols are inline code, which the optimiser may keep or drop.
        if kind == "T" and not re.search(r"::(Impl|State)\b", name):
            facts.append(name)
    release.check(f"symbols_{path.stem}", facts)
