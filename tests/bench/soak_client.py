"""One client of the soak: its mix of requests, and what each must give."""

import contextlib
import hashlib
import os
import random
import struct
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.soak_disks import Disks
from bench.timing import CORES
from support import oracle, rpc
from support.build import BUILD, ROOT
from support.images import run
from support.machine_code import fingerprint
from support.nvcc import nvcc_of

sys.path.insert(0, str(ROOT / "client/python"))
import cubind

KERNELS, VALUES, ARTIFACTS = 48, 4, 64
# How many in a thousand requests are of each kind. The last two start the real program.
MIX = {
    "nvrtc": 696,
    "link": 50,
    "fatbin": 50,
    "ptxas": 60,
    "nvcc": 40,
    "artifact": 100,
    "ptxas call": 3,
    "nvcc call": 1,
}
INJECTED = ["unavailable", "compiler_crashed"]
# A call of a program that could not write its output, or whose output was removed.
NO_OUTPUT = "no_output"
OUTCOMES = [
    "right",
    "compile_error",
    "invalid_request",
    "not_cached",
    "timeout",
    *INJECTED,
    NO_OUTPUT,
]
WRONG, UNEXPECTED = "wrong", "unexpected"
TALLIES = [(kind, outcome) for kind in MIX for outcome in (*OUTCOMES, WRONG, UNEXPECTED)]

CALLER = '__device__ int value();\nextern "C" __global__ void go(int* out) { *out = value(); }\n'
CALLEE = '#include "value.h"\n__device__ int value() { return VALUE; }\n'
# By kind, kernel and value: NVRTC's image, or the fingerprint of another engine's.
Expected = Mapping[tuple[str, int, int], object]


def source(number: int) -> str:
    value = "VALUE" if number % 3 else "0"
    include = '#include "value.h"\n' if number % 3 else ""
    return f'{include}extern "C" __global__ void go(int* out) {{ out[{number}] = {value}; }}\n'


def ptx(value: int) -> str:
    return (
        ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry go(.param .u64 out) {\n"
        f".reg .u64 %a; ld.param.u64 %a, [out]; st.u32 [%a], {value}; ret; }}\n"
    )


def write_inputs(folder: Path, value: int, ending: str = "") -> None:
    folder.mkdir(exist_ok=True)
    (folder / "value.h").write_text(f"#define VALUE {value}\n")
    (folder / "k.cu").write_text(source(1) + ending)
    (folder / "k.ptx").write_text(ptx(value) + ending)


def command_of(compiler: str, output: Path) -> list[str]:
    arguments = ["-cubin", "k.cu"] if compiler == "nvcc" else ["k.ptx"]
    return [str(nvcc_of().with_name(compiler)), "-arch=sm_90", *arguments, "-o", str(output)]


def plain_results(folder: Path, value: int) -> Expected:
    """From the plain compilers and nvlink, each in a fresh process."""
    write_inputs(folder, value)

    def nvrtc(text: str, **request: Any) -> oracle.Compiled:
        return oracle.compile(text, name="k.cu", cwd=folder, **request)

    results: dict[tuple[str, int, int], object] = {
        ("nvrtc", number, value): nvrtc(source(number)).image for number in range(KERNELS)
    }
    output = folder / "out"
    for compiler in ("nvcc", "ptxas"):
        run(*command_of(compiler, output), cwd=folder)
        results[compiler, 1, value] = fingerprint(output.read_bytes())
    parts = [folder / "caller.cubin", folder / "callee.cubin"]
    for part, text in zip(parts, (CALLER, CALLEE), strict=True):
        part.write_bytes(nvrtc(text, options=["-rdc=true"]).image)
    run(nvcc_of().with_name("nvlink"), "-arch=sm_90", *parts, "-o", output)
    results["link", 1, value] = fingerprint(output.read_bytes())
    images = [nvrtc(source(1), arch=arch) for arch in ("sm_80", "sm_90")]
    results["fatbin", 1, value] = sorted((fingerprint(made.cubin) for made in images), key=repr)
    return results


def expected_results(folder: Path) -> Expected:
    with ThreadPoolExecutor(CORES) as pool:
        parts = pool.map(lambda v: plain_results(folder / f"oracle{v}", v), range(VALUES))
        return {key: result for part in parts for key, result in part.items()}


def code_in(image: bytes) -> object:
    """An image's fingerprint, without the PTX that cubind adds to a fatbin."""
    code = fingerprint(image)
    return (
        [part for part in code if not isinstance(part, bytes)] if isinstance(code, list) else code
    )


@dataclass
class Client:
    """One process's work. A killed one is started again, and its tallies go on."""

    address: str
    folder: Path
    env: Mapping[str, str]
    disks: Disks
    expected: Expected
    # One count for each of TALLIES, in shared memory.
    tallies: Any
    requests: int
    value: int = 0
    # Taking a fatbin apart starts two programs.
    known_code: dict[bytes, object] = field(default_factory=dict)

    def run(self) -> None:
        done = sum(self.tallies)
        self.dice = random.Random(f"{self.folder.name} {done}")
        os.environ["CUBIND_CLIENT_CACHE_SIZE"] = self.dice.choice(["0", "0", "0", "64KiB"])
        self.client = cubind.Client(self.address, silence_limit=20)
        self.stub = rpc.messages().CompilerStub(rpc.open_channel(self.address))
        self.edit_inputs()
        for _ in range(done, self.requests):
            if self.dice.random() < 0.01:
                self.edit_inputs()
            kind = self.dice.choices(list(MIX), weights=list(MIX.values()))[0]
            outcome = self.request(kind)
            self.tallies[TALLIES.index((kind, outcome))] += 1
            if outcome in (WRONG, UNEXPECTED):
                print(f"{self.folder.name}: {kind} was {outcome}", file=sys.stderr)
            if outcome == "unavailable":
                time.sleep(0.1)

    def edit_inputs(self) -> None:
        self.value = self.dice.randrange(VALUES)
        write_inputs(self.folder, self.value)

    def ending(self) -> str:
        """Makes programs compile anew during each fault of the scratch disk. Until the next one,
        clients then get whatever those compiles left in the cache."""
        return f"// {(self.disks.state('scratch') + 1) // 2}\n"

    def request(self, kind: str) -> str:
        if kind == "artifact":
            return self.exchange_artifact()
        if kind.endswith(" call"):
            return self.call_program(kind.split()[0])
        number = 1
        if kind == "nvrtc":
            number = min(int(self.dice.expovariate(6 / KERNELS)), KERNELS - 1)
        text = {"link": CALLER, "ptxas": ptx(self.value)}.get(kind, source(number))
        fields: dict[str, Any] = {"name": str(self.folder / "k.cu"), "arch": "sm_90"}
        if kind in ("nvcc", "ptxas"):
            fields["engine"] = kind
            text += self.ending()
        elif kind == "fatbin":
            fields["arch"] = "sm_80,sm_90"
        elif kind == "link":
            fields["link"] = [cubind.LinkInput("source", str(self.folder / "callee.cu"), CALLEE)]
        return self.compile(text, fields, lambda image: self.check(kind, number, image))

    def compile(self, text: str, fields: dict[str, Any], check: Callable[[bytes], str]) -> str:
        """A tenth of the requests are changed so that they must or may fail."""
        allowed = self.dice.choices(OUTCOMES[:5], weights=[90, 3, 3, 3, 1])[0]
        changes: dict[str, dict[str, Any]] = {
            "invalid_request": {"options": ["--no-such-option"]},
            "not_cached": {"cache_only": True},
            "timeout": {"timeout": 0.005},
        }
        if allowed == "compile_error":
            text += "not a program\n"
        try:
            result = self.client.compile(text, **fields, **changes.get(allowed, {}))
        except cubind.Error as error:
            if error.kind in (allowed, *INJECTED):
                return str(error.kind)
            print(f"{error.kind}: {error}", file=sys.stderr)
            return UNEXPECTED
        return WRONG if allowed in ("compile_error", "invalid_request") else check(result.image)

    def check(self, kind: str, number: int, image: bytes) -> str:
        if kind != "nvrtc" and image not in self.known_code:
            try:
                self.known_code[image] = code_in(image)
            except (struct.error, IndexError, ValueError):
                return WRONG
        got = image if kind == "nvrtc" else self.known_code[image]
        return "right" if got == self.expected[kind, number, self.value] else WRONG

    def call_program(self, compiler: str) -> str:
        """With the shim inside. The call must succeed unless its own output's disk is at fault."""
        write_inputs(self.folder, self.value, self.ending())
        state = self.disks.state("output")
        # The call of a client that was killed may still write its own output.
        output = self.disks.folder("output") / f"{os.getpid()}.cubin"
        env = {
            **self.env,
            "CUBIND_ADDRESS": self.address,
            "LD_PRELOAD": str(BUILD / "lib/libcubind-shim.so"),
        }
        done = subprocess.run(
            command_of(compiler, output), cwd=self.folder, env=env, capture_output=True, text=True
        )
        image = None
        with contextlib.suppress(FileNotFoundError):
            image = output.read_bytes()
            output.unlink()
        if done.returncode != 0 or image is None:
            if self.disks.was_faulty_since("output", state):
                return NO_OUTPUT
            print(done.stderr, file=sys.stderr)
            return UNEXPECTED
        return self.check(compiler, 1, image)

    def exchange_artifact(self) -> str:
        """Through a stock stub: a fetch, and the upload in case this client gets the turn."""
        import grpc

        name = str(self.dice.randrange(ARTIFACTS))
        key = {"kind": "soak", "name": name, "hash": name}
        data = hashlib.shake_128(name.encode()).digest(4096)
        upload = {"key": key, "files": [{"suffix": "bin", "data": data}]}
        pb = rpc.messages()
        messages = [pb.ArtifactRequest(fetch=key), pb.ArtifactRequest(upload=upload)]
        try:
            last = list(self.stub.ArtifactStream(iter(messages), timeout=20))[-1]
        except grpc.RpcError as error:
            # A stub notices a forgotten connection only by its deadline, and must open a new one.
            if error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
                self.stub = pb.CompilerStub(rpc.open_channel(self.address))
                return "unavailable"
            print(error, file=sys.stderr)
            return UNEXPECTED
        if last.HasField("absent"):
            return "not_cached"
        right = last.HasField("stored") or last.found.artifact == pb.Artifact(**upload)
        return "right" if right else WRONG
