"""Code for the CPU comes only from caches that are signed, or that strangers cannot write."""

import contextlib
import re
import shutil
import struct
import subprocess

import pytest

from support import rpc
from support.cli import Cubin
from support.entries import edit_entries
from support.fleet import flush
from support.nvcc import nvcc_of
from support.records import path_of, write_record
from support.servers import Nginx, Redis, needed_program

PICKLE = {"kind": "graph", "name": "g", "hash": "1"}
ADVICE = "--signing-key-file"


def exchange(daemon, key, data=b"content"):
    """Fetches the Artifact, and uploads one if there is none. Returns whether it was found."""
    pb = rpc.messages()
    upload = {"key": key, "files": [{"suffix": "bin", "data": data}]}
    requests = [pb.ArtifactRequest(fetch=key), pb.ArtifactRequest(upload=upload)]
    return list(daemon.stub.ArtifactStream(iter(requests), timeout=60))[-1].HasField("found")


@pytest.fixture
def cache(request, tmp_path):
    """A daemon's arguments for the kind of shared cache that the parameter names."""
    server, _, guard = request.param.partition(" ")
    secret = tmp_path / "secret"
    secret.write_text("0123456789abcdef")
    with contextlib.ExitStack() as stack:
        if server == "folder":
            (tmp_path / "above/shared").mkdir(parents=True)
            (tmp_path / "above").chmod(0o777 if guard == "replaceable" else 0o755)
            modes = {"of-group": 0o2770, "sticky": 0o1777, "replaceable": 0o755}
            (tmp_path / "above/shared").chmod(modes.get(guard, 0o777))
            url = f"file://{tmp_path}/above/shared?"
        elif server == "redis":
            user = ("--user", "fleet", "on", f">{secret.read_text()}", "~*", "+@all")
            closed = ("--user", "default", "off") if guard == "password" else ()
            port = stack.enter_context(Redis(*user, *closed)).port
            url = f"redis://127.0.0.1:{port}?"
            if "password" in guard:
                url = f"redis://fleet@127.0.0.1:{port}?password-file={secret}"
        else:
            check = f'if ($http_authorization != "Bearer {secret.read_text()}") {{ return 403; }}'
            url = f"{stack.enter_context(Nginx(check if guard == 'token' else '')).url}?"
            url += f"token-file={secret}" if "token" in guard else ""
        url += "trusted" if guard == "trusted" else ""
        yield (url, *((ADVICE, secret) if guard == "signed" else ()))


SAFE = ["folder of-group", "folder signed", "redis password", "redis trusted", "http token"]
OPEN = ["folder open", "folder sticky", "folder replaceable", "redis open", "http open"]
OPEN += ["redis needless-password", "http needless-token"]


@pytest.mark.parametrize(
    ("cache", "safe"), [(name, name in SAFE) for name in SAFE + OPEN], indirect=["cache"]
)
def test_which_shared_caches_supply_host_code(cache, safe, member):
    writer, reader = member(*cache), member(*cache)
    keys = [PICKLE, PICKLE | {"hash": "2"}, PICKLE | {"code": "CODE_DEVICE"}]
    assert [exchange(writer, key) for key in keys] == [False] * 3
    flush(writer)
    assert [exchange(reader, key) for key in keys] == [safe, safe, True]
    assert [ADVICE in flush(reader).problem for _ in range(2)] == [not safe, False]
    assert reader.log.count(ADVICE) == (0 if safe else 1)


@pytest.mark.parametrize(
    ("cache", "safe"), [("folder open", False), ("folder of-group", True)], indirect=["cache"]
)
def test_nvccs_objects_and_depfiles_are_host_code(cache, safe, member, tmp_path):
    (tmp_path / "k.cu").write_text("__global__ void k() {}\n")
    notes = []

    def compiles(daemon, *mode):
        before = daemon.stats()["compiles"]
        command = ("run", "--", nvcc_of(), *mode, "-arch=sm_90", "k.cu", "-o", "out")
        notes.append(Cubin(daemon.env, tmp_path)(*command).stderr)
        return daemon.stats()["compiles"] > before

    modes = [("-c",), ("-ptx", "-MD"), ("-ptx",)]
    writer, reader = member(*cache), member(*cache)
    assert all(compiles(writer, *mode) for mode in modes)
    assert [compiles(reader, *mode) for mode in modes] == [not safe, not safe, False]
    assert "".join(notes).count(ADVICE) == (0 if safe else 1)


@pytest.mark.parametrize("cache", ["folder open"], indirect=True)
def test_a_manifest_cannot_draw_host_code_into_the_local_cache(cache, member, kernel, tmp_path):
    shared = tmp_path / "above/shared"
    writer, reader, source = member(*cache), member(*cache), kernel()
    exchange(writer, PICKLE)
    flush(writer)
    names = [bytes.fromhex(path.name) for path in shared.glob("v1/*/*")]
    key = bytes.fromhex(writer.compile(source).key)
    flush(writer)
    # A kernel's Manifest that lists the Artifact's three records as its Lookup sets.
    write_record(shared, key, b"M" + b"".join(b"\x0a\x20" + name for name in names))
    assert reader.compile(source).image
    assert sum(path_of(reader.cache_dir, name).exists() for name in names) <= 1  # The true set.
    assert not exchange(reader, PICKLE)


def with_host_section(cubin, mark):
    """Gives one section the name or the type of the one in which tileiras puts its host object."""
    if mark == "name":
        return cubin.replace(b".nv.callgraph", b".nv.host".ljust(13, b"\0"))
    table, count = struct.unpack_from("<Q12xH", cubin, 0x28)
    at = table + 64 * (count - 1) + 4
    return cubin[:at] + struct.pack("<I", 0x70000087) + cubin[at + 4 :]


def packed(cubin, folder):
    (folder / "k.cubin").write_bytes(cubin)
    image = "--image3=kind=elf,sm=90,file=k.cubin"
    command = [nvcc_of().with_name("fatbinary"), "--create=k.fatbin", "--compress-all", image]
    subprocess.run(command, cwd=folder, check=True)
    fatbin = (folder / "k.fatbin").read_bytes()
    assert len(fatbin) < len(cubin)
    return fatbin


@pytest.mark.parametrize(
    ("cache", "safe"), [("folder open", False), ("folder of-group", True)], indirect=["cache"]
)
def test_gpu_code_with_a_host_section_is_host_code(cache, safe, member, kernel, pb, tmp_path):
    writer, source = member(*cache), kernel()
    cubin = writer.compile(source).image
    marked = [with_host_section(cubin, mark) for mark in ("name", "type")]
    files = [cubin, packed(cubin, tmp_path), *marked, *(packed(one, tmp_path) for one in marked)]
    keys = [PICKLE | {"code": "CODE_DEVICE", "hash": str(n)} for n in range(len(files))]
    assert not any(exchange(writer, key, data) for key, data in zip(keys, files))
    flush(writer)

    def plant(entry):
        entry.cubin = entry.cubin and marked[0]

    assert edit_entries(tmp_path / "above/shared", plant) == 1
    reader = member(*cache)
    assert [exchange(reader, key) for key in keys] == [True, True, safe, safe, safe, safe]
    reply = reader.compile(source)
    assert (reply.cache == pb.CACHE_TIER_SHARED, reply.image != cubin) == (safe, safe)


def test_a_bundle_and_a_closed_read_only_cache_supply_host_code(start_daemon, tmp_path):
    writer, importer = start_daemon(), start_daemon()
    exchange(writer, PICKLE)
    writer.cubin("export", tmp_path / "b")
    importer.cubin("import", tmp_path / "b")
    assert exchange(importer, PICKLE)
    baked = shutil.copytree(importer.cache_dir, tmp_path / "baked")
    assert exchange(start_daemon("--read-only-cache", baked), PICKLE)
    baked.chmod(0o777)
    assert not exchange(start_daemon("--read-only-cache", baked), PICKLE)


@pytest.mark.parametrize("cache", ["redis password"], indirect=True)
def test_a_burst_of_hits_does_not_try_a_write_for_each(cache, member):
    writer, reader = member(*cache), member(*cache)
    keys = [PICKLE | {"hash": str(number)} for number in range(30)]
    assert not any(exchange(writer, key) for key in keys)
    flush(writer)
    port = re.search(r":(\d+)", cache[0])[1]

    def connections():
        login = ["--user", "fleet", "--pass", "0123456789abcdef"]
        command = [needed_program("redis-cli"), "-p", port, *login, "INFO", "stats"]
        stats = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        return int(re.search(r"total_connections_received:(\d+)", stats)[1])

    before = connections()
    assert all(exchange(reader, key) for key in keys)
    assert connections() - before < len(keys)
