"""What daemons gain from a shared cache that works."""

import re
import shutil
import stat
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import oracle
from support.fleet import dying_in_mid_compile, flush, shared_stats, warm_at_once, write_recording
from support.gatekeeper import Gatekeeper
from support.processes import wait_until
from support.servers import Nginx, Seaweed


@pytest.fixture
def store(request, tmp_path):
    """The URL of an empty shared cache of the kind named, and the environment that it needs."""
    if request.param == "redis":
        yield request.getfixturevalue("redis").url + "/3?prefix=team", {}
    elif request.param == "folder":
        yield f"file://{tmp_path}/shared cache", {}
    elif request.param == "webdav":
        with Nginx() as server:
            yield f"{server.url}/team", {}
    else:
        with Seaweed() as server:
            keys = {"AWS_ACCESS_KEY_ID": server.key_id, "AWS_SECRET_ACCESS_KEY": server.secret}
            yield server.url, keys


def checkout(folder, value):
    (folder / "include").mkdir(parents=True)
    (folder / "include" / "value.h").write_text(f"#define VALUE {value}\n")
    (folder / "go.cu").write_text(
        '#include "value.h"\nextern "C" __global__ void go(int* out) { *out = VALUE; }\n'
    )
    return folder


def build(daemon, folder):
    """The tier, and the image."""
    flags = ("go.cu", "--arch", "sm_90", "-I", "include", "-o", "go.cubin")
    tier = daemon.cubin.json("compile", *flags, cwd=folder)["cache"]
    return tier, (folder / "go.cubin").read_bytes()


@pytest.mark.parametrize("store", ["redis", "folder", "webdav", "s3"], indirect=True)
def test_a_new_daemon_compiles_only_what_its_own_headers_make_different(store, member, tmp_path):
    url, env = store
    first, second, new = (member(url, env=env) for _ in range(3))
    one, two = checkout(tmp_path / "one", 1), checkout(tmp_path / "two", 2)
    for daemon, folder in ((first, one), (second, two)):
        assert build(daemon, folder)[0] == "miss"
        assert not flush(daemon).problem

    for value in (1, 2):
        folder = checkout(tmp_path / f"elsewhere-{value}", value)
        plain = oracle.compile_file("go.cu", cwd=folder, options=["-Iinclude"]).image
        assert build(new, folder) == ("shared", plain)
    assert new.stats()["compiles"] == 0
    assert build(new, folder)[0] == "memory"

    (folder / "value.h").write_text("#define VALUE 3  // Shadows the one in include/.\n")
    assert build(new, folder)[0] == "miss"
    assert [shared_stats(daemon).errors for daemon in (first, second, new)] == [0, 0, 0]


@pytest.mark.parametrize("store", ["redis", "folder"], indirect=True)
def test_four_daemons_at_once_compile_each_request_once(store, member, tmp_path):
    daemons = [member(store[0]) for _ in range(4)]
    write_recording(tmp_path / "run.jsonl", 12)
    results = warm_at_once(daemons, tmp_path / "run.jsonl")
    assert [(result["requests"], result["failed"]) for result in results] == [(12, 0)] * 4
    assert sum(daemon.stats()["compiles"] for daemon in daemons) == 12
    assert sum(shared_stats(daemon).lease_waits for daemon in daemons) > 0


@pytest.mark.parametrize("store", ["redis", "folder"], indirect=True)
def test_a_lease_lasts_while_its_holder_lives_and_one_waiter_takes_over(store, member, kernel, pb):
    holder, *waiters = (member(store[0], "--shared-lease", "600ms") for _ in range(3))
    source = kernel()
    with ThreadPoolExecutor(3) as threads:
        with dying_in_mid_compile(holder):
            threads.submit(holder.compile, source)
            wait_until(lambda: shared_stats(holder).leases == 2, "the lease")
            replies = [threads.submit(waiter.compile, source) for waiter in waiters]
            with pytest.raises(TimeoutError):
                replies[0].result(timeout=1.3)
            assert [shared_stats(waiter).lease_waits for waiter in waiters] == [1, 1]
        tiers = sorted(reply.result().cache for reply in replies)
    assert tiers == [pb.CACHE_TIER_SHARED, pb.CACHE_TIER_MISS]


def test_a_compile_error_is_not_shared_and_frees_its_lease(redis, member, pb):
    reply = member(redis.url, "--shared-lease", "1h").compile("no program")
    assert reply.error.kind == pb.ERROR_KIND_COMPILE_ERROR
    wait_until(lambda: not redis.names("*"), "the lease to end", timeout=10)


def test_warm_run_and_sigterm_wait_for_writes(member, kernel, tmp_path):
    gate = threading.Event()
    with Gatekeeper(gate) as server, ThreadPoolExecutor(1) as threads:
        daemon = member(server.url)
        write_recording(tmp_path / "run.jsonl", 1)
        for finish in (
            lambda: daemon.cubin("warm", tmp_path / "run.jsonl"),
            lambda: daemon.cubin("run", "--", "true"),
            daemon.stop,
        ):
            gate.clear()
            key = daemon.compile(kernel()).key
            done = threads.submit(finish)
            with pytest.raises(TimeoutError):
                done.result(timeout=0.4)
            gate.set()
            done.result()
            assert f"/v1/{key[:2]}/{key}" in server.files


def test_what_a_daemon_compiled_before_it_had_a_shared_cache_is_shared_when_used(
    redis, start_daemon, member, kernel, pb
):
    alone, source = start_daemon(), kernel()
    alone.compile(source)
    joined = member(redis.url, cache_dir=alone.cache_dir)
    assert joined.compile(source).cache == pb.CACHE_TIER_DISK
    flush(joined)
    assert member(redis.url).compile(source).cache == pb.CACHE_TIER_SHARED


def test_a_read_only_cache_is_read_and_never_written(redis, member, kernel, tmp_path, pb):
    writer, source = member(redis.url), kernel()
    writer.compile(source)
    writer.stop()
    before = sorted(redis.names("*"))
    reader = member(f"{redis.url}?read-only", "--shared-cache", f"file://{tmp_path}/own")
    assert reader.compile(source).cache == pb.CACHE_TIER_SHARED
    key = reader.compile(kernel()).key
    flush(reader)
    assert sorted(redis.names("*")) == before
    assert (tmp_path / "own" / "v1" / key[:2] / key).exists()


def test_a_new_folder_inside_a_groups_is_the_groups_too(member, kernel, tmp_path):
    tmp_path.chmod(0o2770)
    daemon = member(f"file://{tmp_path}/team", prefix=["sh", "-c", 'umask 022; exec "$@"', "sh"])
    daemon.compile(kernel())
    daemon.stop()
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")} == {0o2770, 0o660}


def test_a_shared_folders_files_get_its_permissions_whatever_the_umask(member, kernel, tmp_path):
    tmp_path.chmod(0o2770)
    daemon = member(f"file://{tmp_path}", prefix=["sh", "-c", 'umask 077; exec "$@"', "sh"])
    daemon.compile(kernel())
    daemon.stop()
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in tmp_path.rglob("*")}
    assert modes == {(True, 0o2770), (False, 0o660)}
    assert not list((tmp_path / "leases").iterdir())

    daemon.cubin("cache", "prune", "--cache-dir", tmp_path, "--max-size", "1")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_signing_key_keeps_out_what_the_fleet_did_not_write(member, kernel, tmp_path, pb):
    url = f"file://{tmp_path}/shared"
    keys = {"old": "o" * 32, "new": "n" * 32, "both": f"{'n' * 32}\r\n\r\n{'o' * 32}\r\n"}
    for name, text in keys.items():
        (tmp_path / name).write_text(text, encoding="utf-16" if name == "both" else "ascii")
    old, new, both = (member(url, "--signing-key-file", tmp_path / name) for name in keys)
    stranger = member(url)

    unsigned, signed = kernel(), kernel()
    stranger.compile(unsigned)
    old.compile(signed)
    flush(stranger), flush(old)
    assert stranger.compile(signed).cache == pb.CACHE_TIER_SHARED
    assert both.compile(signed).cache == pb.CACHE_TIER_SHARED
    assert new.compile(signed).cache == pb.CACHE_TIER_MISS
    assert both.compile(unsigned).cache == pb.CACHE_TIER_MISS
    assert "not signed" in both.log
    flush(both)
    assert new.compile(unsigned).cache == pb.CACHE_TIER_SHARED


def test_a_web_server_can_publish_a_cache_folder(start_daemon, member, kernel, pb):
    builder, source = start_daemon(), kernel()
    builder.compile(source)
    with Nginx() as server:
        shutil.copytree(builder.cache_dir / "v1", server.root / "v1")
        assert member(f"{server.url}/?read-only").compile(source).cache == pb.CACHE_TIER_SHARED


def test_a_manifest_that_changed_since_it_was_read_is_merged_again(member, tmp_path):
    gate = threading.Event()
    with Gatekeeper(gate) as server:
        daemons = [member(f"{server.url}?layout=bazel") for _ in range(3)]
        server.holds = lambda request: "If-None-Match" in request.headers
        for value in (1, 2):
            build(daemons[value], checkout(tmp_path / str(value), value))
        wait_until(lambda: server.held == 2, "both to have read no Manifest")
        gate.set()
        flush(daemons[1]), flush(daemons[2])
        assert [build(daemons[0], tmp_path / value)[0] for value in "12"] == ["shared"] * 2
        assert all(re.fullmatch("/ac/[0-9a-f]{64}", path) for path in server.files)
