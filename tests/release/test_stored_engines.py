"""What a release stored for executables and adapters still opens, and hits unless it was wrong."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import shim
from support.cli import Cubin
from support.daemon import Daemon
from support.nvcc import nvcc_of, write
from support.releases import INPUTS, digest_of
from support.tritons import triton_folder

pytestmark = pytest.mark.since("0.2.0")

SOURCES = {
    "k.cu": '#include "value.h"\n#include <factor.h>\n'
    'extern "C" __global__ void go(int* out) { *out = VALUE * FACTOR; }\n',
    "k.ptx": ".version 8.0\n.target sm_80\n.address_size 64\n"
    '.file 1 "k.py", 1700000000, 42\n.visible .entry go() { .loc 1 2 3\n ret; }\n',
    "host.c": '#include "value.h"\nint get(void) { return VALUE; }\n',
    "options.txt": "-O2\n",
}

# Each writes the file `out`. Calls of compilers run under `cubin run`.
COMMANDS = {
    "nvcc": """
        nvcc -cubin -arch=sm_90 -Iinclude -D A=1 --use_fast_math -std=c++17 k.cu
        nvcc -dc -gencode arch=compute_90,code=[sm_90,compute_90] -Iinclude -Xcompiler -fPIC k.cu
        SOURCE_DATE_EPOCH=1 CPATH=include NVCC_APPEND_FLAGS=-DA nvcc -ptx -optf options.txt k.cu
        cubin compile --engine nvcc k.cu --arch sm_90 -Iinclude -DA=1
    """,
    "ptxas": """
        ptxas -arch=sm_90 k.ptx
        ptxas -lineinfo -v --gpu-name=sm_90a k.ptx
        ptxas -c -O1 --gpu-name sm_80 k.ptx
        cubin compile k.ptx --arch sm_86
    """,
    "gcc": """
        gcc -c -O2 -Iinclude -DA=1 host.c
        g++ -c -x c++ -fPIC -Iinclude host.c
    """,
}
ENGINES = ["nvcc", "ptxas", pytest.param("gcc", marks=pytest.mark.since("0.3.0"))]

# The engines whose results have been corrected since a release, so that it gives them no hit. Each
# has the option of the commands whose output has changed.
CORRECTED = {("release_0.2.0", "nvcc"): " -dc "}

# Triton's key has the kernel's text and its line number.
TRITON_JOB = """\
import hashlib
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

@triton.jit
def one(x):
    tl.store(x, 1)

for binary_only in (False, True):
    triton.knobs.compilation.store_binary_only = binary_only
    triton.knobs.cache.dir = f"triton-cache-{binary_only}"
    source = triton.compiler.ASTSource(one, {"x": "*i32"})
    kernel = triton.compile(source, GPUTarget("cuda", 90, 32))
    print(f"binary only {binary_only}: image", hashlib.sha256(kernel.asm["cubin"]).hexdigest())
"""

# Importing Triton loads the adapters' client. The second variant is large enough to be in pieces.
ADAPTER_JOB = """\
import triton
from cubind_frameworks import client
adapter = client.Adapter("sample", client.Kind.GRAPH, client.Code.HOST)
parts = {"source": "x + 1", "flags": {"b": [1], "a": None}}
for variant, data in {"small": b"1", "large": bytes(9 << 20) + b"2"}.items():
    with client.Request(adapter, "graph", parts) as one:
        is_listed, files = variant in one.variants(), one.fetch(variant)
        print(is_listed and files["bin"] == data or not one.store({"bin": data}, variant))
"""

# The caller's variables that would change a Key.
COMPILER_VARIABLES = re.compile(r"NVCC_|TRITON_|SOURCE_DATE_EPOCH|CPATH|C\w*_INCLUDE_PATH")


@pytest.fixture(autouse=True)
def no_compiler_variables(monkeypatch):
    for name in filter(COMPILER_VARIABLES.match, list(os.environ)):
        monkeypatch.delenv(name)


def output_of(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def nvcc_files(cuda, scratch):
    """The files that nvcc's Keys and Lookups depend on, found without cubind's help."""
    cc1plus = output_of("gcc", "-print-prog-name=cc1plus").strip()
    host = [Path(shutil.which(name)) for name in ("gcc", cc1plus, "as")]
    libraries = set(re.findall(r"=> (/\S+)", output_of("ldd", *host)))
    host += [Path(path) for path in libraries if not re.search(r"/lib[cm]\.so", path)]
    programs = ("nvcc", "nvcc.profile", "cudafe++", "ptxas", "fatbinary")
    nvidia = [*(cuda / "bin" / name for name in programs), *cuda.glob("nvvm/[bl]i[nb]*/*")]

    # There are hundreds of headers, so one file stands for them all.
    rule = output_of(cuda / "bin/nvcc", "-M", "-x", "cu", "/dev/null")
    headers = [Path(word) for word in rule.split() if word.startswith("/")]
    lines = [f"{path.name} {digest_of(path)}" for path in headers]
    # The compilers also test whether these exist.
    tested = (cuda / "targets", "/usr/local/include", "/usr/include/tbb", "/usr/local/include/tbb")
    lines += [str(os.path.exists(path)) for path in tested]
    (scratch / "headers").write_text("\n".join(lines))
    return [*host, *nvidia, scratch / "headers"]


@pytest.fixture(scope="module")
def cuda(release, tmp_path_factory):
    """The install that has the default nvcc."""
    root = nvcc_of().resolve().parents[1]
    if not release.is_new:
        yield root
        return
    # Samples hold paths, which should not be those of a developer's install.
    copy = tmp_path_factory.mktemp("cuda")
    for part in ("bin", "nvvm", "include", "targets"):
        if (root / part).exists():
            shutil.copytree(root / part, copy / part, symlinks=True)
    yield copy
    shutil.rmtree(copy)


def run_commands(engine, daemon, cuda, folder, *run_flags):
    """Runs the engine's commands in a new folder. Returns the digest of each one's output."""
    cubin = Cubin(daemon.env, write(shutil.copytree(INPUTS, folder), SOURCES))
    facts = []
    for line in map(str.strip, COMMANDS[engine].strip().splitlines()):
        words, env = line.split(), {}
        while "=" in words[0]:
            env.update([words.pop(0).split("=")])
        name, *arguments = words
        if name != "cubin":
            compiler = name if engine == "gcc" else cuda / "bin" / name
            arguments = ["run", *run_flags, "--", compiler, *arguments]
        cubin(*arguments, "-o", "out", env=env)
        facts.append(f"{line}: output {digest_of(folder / 'out')}")
        (folder / "out").unlink()
    return facts


def entry_facts(cubin, *flags):
    entries = cubin("cache", "list", "--json", *flags).json["entries"]
    fields = ("key", "name", "kernel", "arch", "toolkit", "artifact")
    return [" ".join(filter(None, map(entry.get, fields))) for entry in entries]


def write_samples(release, engine, cuda, scratch):
    with Daemon(toolkits=[cuda]) as daemon:
        recording = scratch / f"{engine}.jsonl"
        outputs = run_commands(engine, daemon, cuda, scratch / "fresh", "--record", recording)
        release.check(f"outputs_{engine}", outputs)
        release.check(f"entries_{engine}", entry_facts(daemon.cubin))
        daemon.cubin("export", release.folder / f"{engine}.bundle")
        daemon.stop()
        # `toolkits` describes this machine, and sequences have a sample of their own.
        for name in ("toolkits", "sequences"):
            shutil.rmtree(daemon.cache_dir / name, ignore_errors=True)
        release.keep_folder(f"cache_{engine}", daemon.cache_dir)
    if engine == "nvcc":  # tests/samples/recording_v2 has a call of ptxas.
        shutil.copy(recording, release.folder)


def replay_nvcc_recording(release, daemon, cuda, folder):
    """The sample lacks the recorded headers, which are 3 MB, so those on disk are used."""
    text = (release.folder / "nvcc.jsonl").read_text()
    first = json.loads(text.splitlines()[0])
    old_cuda = first["command"]["program"].removesuffix("/bin/nvcc")
    moved = text.replace(old_cuda, str(cuda)).replace(first["directory"], str(folder))
    (folder / "nvcc.jsonl").write_text(moved)
    report = daemon.cubin.json("warm", folder / "nvcc.jsonl", "--headers", "disk", "--check")
    assert report["hits"] == len(text.splitlines())


@pytest.mark.parametrize("engine", ENGINES)
def test_calls_hit_in_a_cache_folder(release, engine, cuda, start_daemon, tmp_path):
    files = [cuda / "bin/ptxas"] if engine == "ptxas" else nvcc_files(cuda, tmp_path)
    if engine == "gcc":
        files += [Path(output_of("gcc", "-print-prog-name=cc1").strip())]
    release.need_same_tools(f"tools_{engine}", *files)
    if release.is_new:
        write_samples(release, engine, cuda, tmp_path)
    cache = shutil.copytree(release.folder / f"cache_{engine}", tmp_path / "cache")
    upgraded = start_daemon(toolkits=[cuda], cache_dir=cache)
    outputs = run_commands(engine, upgraded, cuda, tmp_path / "moved")
    released = release.facts(f"outputs_{engine}")
    if option := CORRECTED.get((release.folder.name, engine)):
        assert set(released) - set(outputs) == {fact for fact in released if option in fact}
        assert upgraded.stats()["compiles"] == len(released)
    else:
        # Relocatable code depends on its source's real path, and the sources have moved.
        movable = {fact for fact in released if " -dc " not in fact}
        assert movable <= set(outputs)
        assert upgraded.stats()["cache"]["disk"] == len(movable)
    if engine == "nvcc":
        replay_nvcc_recording(release, upgraded, cuda, tmp_path / "moved")


def run_triton(daemon, triton, folder, job=TRITON_JOB):
    write(folder, {"job.py": job})
    # A kernel's metadata holds Triton's path, which should not be that of a developer's checkout.
    (folder / "packages").symlink_to(triton)
    env = {"PYTHONPATH": folder / "packages", "TMPDIR": folder}
    return shim.run(Cubin(daemon.env, folder), [sys.executable, "job.py"], env=env)


def test_triton_finds_its_kernels_in_a_bundle(release, start_daemon, tmp_path):
    """tests/samples/artifact_v1 pins the cache folder. This pins the names that the hook gives."""
    triton = triton_folder("3.4")
    wheel = next(triton.glob("triton-*.dist-info"))
    release.need_same_tools("tools_triton", wheel / "METADATA", wheel / "WHEEL")
    bundle = release.folder / "triton.bundle"
    if release.is_new:
        with Daemon() as daemon:
            run_triton(daemon, triton, tmp_path / "fresh")
            daemon.cubin("export", bundle)
            release.check("entries_triton", entry_facts(daemon.cubin))
    daemon = start_daemon()
    daemon.cubin("import", bundle)
    run = run_triton(daemon, triton, tmp_path / "moved")
    if release.folder.name == "release_0.2.0":
        # Its keys lack the first IR, so any of its kernels may be stale.
        assert run.report["engines"]["triton"] == {"requests": 2, "hits": 0, "compiled": 2}
        return
    assert run.report["engines"]["triton"] == {"requests": 2, "hits": 2, "compiled": 0}
    release.check("outputs_triton", run.stdout.splitlines())


@pytest.mark.since("0.3.0")
def test_an_adapter_finds_each_variant_in_a_bundle(release, start_daemon, tmp_path):
    triton, bundle = triton_folder("3.4"), release.folder / "adapter.bundle"
    if release.is_new:
        with Daemon() as daemon:
            stored = run_triton(daemon, triton, tmp_path / "fresh", ADAPTER_JOB)
            assert stored.stdout.split() == ["False", "False"]
            daemon.cubin("export", bundle)
    daemon = start_daemon()
    daemon.cubin("import", bundle)
    assert (
        run_triton(daemon, triton, tmp_path / "moved", ADAPTER_JOB).stdout.split() == ["True"] * 2
    )


@pytest.mark.parametrize("engine", [*ENGINES, "triton"])
def test_a_bundle_imports_with_every_entry(release, engine, user_cubin):
    """It needs no compiler, so it runs where the tests above are skipped."""
    user_cubin("import", release.folder / f"{engine}.bundle", "--cache-dir", "imported")
    user_cubin("cache", "verify", "--cache-dir", "imported")
    imported = entry_facts(user_cubin, "--cache-dir", "imported")
    assert sorted(imported) == release.facts(f"entries_{engine}")
