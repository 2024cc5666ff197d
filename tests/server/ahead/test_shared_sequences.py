"""A new node compiles ahead from the sequences in a shared cache."""

import os
import shutil
import subprocess

import pytest

from support import oracle, recordings
from support.build import program
from support.callers import LOOPBACK, Tenant, write_tokens
from support.jobs import Job
from support.processes import wait_until
from support.releases import INPUTS, SAMPLES

KEY = INPUTS / "signing.key"
SAMPLE = SAMPLES / "shared_sequences_v1"
MARK = "the_source_that_must_stay_secret"


def kernels(value):
    """The value is in a header, as after an upgrade."""
    body = '#include "value.h"\n__global__ void {}(int* out) {{ *out = V + {}; }}'
    headers = {"value.h": f"#define V {value}\n"}
    return [recordings.line(body.format(MARK, number), headers=headers) for number in range(4)]


@pytest.fixture
def node(member):
    return lambda url, *flags: member(url, "--workers", 3, *flags)


def run(daemon, lines, env=None, guesses=0):
    """Returns how many requests were compiled ahead."""
    with Job([program("cubin"), "run", "-q", "--"], env or daemon.env) as job:
        images = [job.ask(lines[0])]
        wait_until(lambda: daemon.stats()["guesses"] >= guesses, "the guesses")
        images += job.finish(lines[1:])
    assert images == [oracle.compile_line(line).image for line in lines]
    return daemon.stats()["guesses_used"]


def private_records(envelopes):
    """The content of each record that is marked as holding source."""
    unpack = ["zstd", "-dc"]
    records = (
        subprocess.run(unpack, input=one[72:], capture_output=True).stdout for one in envelopes
    )
    return [record for record in records if record.startswith(b"P")]


def files_in(folder):
    return [path.read_bytes() for path in folder.glob("v1/*/*")]


def in_redis(redis):
    return [redis.call("GET", name) for name in redis.names("*")]


def test_under_a_signing_key_they_are_shared_encrypted_and_outlive_a_change_of_key(
    node, redis, tmp_path
):
    run(node(redis.url, "--signing-key-file", KEY), kernels(1))
    records = private_records(in_redis(redis))
    assert len(records) == 5
    assert not any(MARK.encode() in record for record in records)
    (tmp_path / "keys").write_text(f"{'n' * 32}\n{KEY.read_text()}")
    assert run(node(redis.url, "--signing-key-file", tmp_path / "keys"), kernels(2), guesses=3) == 3
    (tmp_path / "other").write_text("o" * 32)
    assert run(node(redis.url, "--signing-key-file", tmp_path / "other"), kernels(3)) == 0


def test_a_job_that_only_hits_writes_nothing(node, redis):
    run(node(redis.url, "--signing-key-file", KEY), kernels(1))
    second = node(redis.url, "--signing-key-file", KEY)
    run(second, kernels(1))
    assert second.stats()["shared_caches"][0]["bytes_written"] == 0


def test_without_a_key_no_server_gets_them(node, redis):
    run(node(f"{redis.url}?trusted"), kernels(1))
    assert in_redis(redis) and not private_records(in_redis(redis))


@pytest.mark.parametrize(("mode", "count"), [(0o2770, 5), (0o700, 5), (0o755, 0), (0o711, 0)])
def test_without_a_key_only_a_folder_that_strangers_cannot_read_gets_them(
    node, tmp_path, mode, count
):
    tmp_path.chmod(mode)
    first = node(f"file://{tmp_path}")
    run(first, kernels(1))
    first.cubin("cache", "prune", "--cache-dir", tmp_path, "--max-size", "1GiB")
    first.cubin("cache", "verify", "--cache-dir", tmp_path)
    assert sum(MARK.encode() in record for record in private_records(files_in(tmp_path))) == max(
        count - 1, 0
    )
    guesses = 3 if count else 0
    assert run(node(f"file://{tmp_path}"), kernels(2), guesses=guesses) == guesses


def test_another_tenant_does_not_get_them(node, redis, tmp_path):
    flags = (
        "--signing-key-file",
        KEY,
        *LOOPBACK,
        "--tokens",
        write_tokens(tmp_path / "tokens", "red", "blue"),
    )

    def run_as(name, value, guesses=0):
        daemon = node(redis.url, *flags)
        return run(daemon, kernels(value), Tenant(daemon, name).cubin.env, guesses)

    assert [run_as("red", 1), run_as("blue", 2), run_as("red", 3, guesses=3)] == [0, 0, 3]


def test_the_sample_of_the_format_still_guides_a_job(node, tmp_path):
    url, flags = f"file://{tmp_path}/shared", ("--signing-key-file", KEY)
    if os.environ.get("CUBIND_TEST_NEW_RELEASE") and not SAMPLE.exists():
        run(node(url, *flags), kernels(1))
        for path in list(tmp_path.glob("shared/v1/*/*")):
            private_records([path.read_bytes()]) or path.unlink()
        shutil.move(tmp_path / "shared", SAMPLE)
    shutil.copytree(SAMPLE, tmp_path / "shared")
    assert run(node(url, *flags), kernels(2), guesses=3) == 3
