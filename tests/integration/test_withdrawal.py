"""A cache folder in which an audit has withdrawn prefix reuse with NVRTC 12.9.

The sample has one Entry that was made that way. tests/unit/compile_threads_test.cc has the audits.
"""

import shutil

import pytest

from support import oracle
from support.cli import Cubin
from support.releases import SAMPLES

SOURCE = 'extern "C" __global__ void go(int* out) { *out = 7; }\n'
REQUEST = ("k.cu", "--arch", "sm_90")


@pytest.fixture
def cache(tmp_path):
    (tmp_path / "k.cu").write_text(SOURCE)
    return shutil.copytree(SAMPLES / "withdrawal_v1", tmp_path / "cache")


@pytest.fixture
def start(start_daemon, extra_toolkit, tmp_path):
    def start(*flags, **how):
        daemon = start_daemon(*flags, toolkits=[extra_toolkit("12.9")], **how)
        return Cubin(daemon.env, tmp_path)

    return start


def test_the_entry_hits_without_the_withdrawal(cache, start):
    shutil.rmtree(cache / "withdrawn")
    cubin = start(cache_dir=cache)
    assert cubin.json("compile", *REQUEST)["cache"] == "disk"
    assert cubin.json("export", "all.bundle")["entries"] == 1


def test_a_withdrawn_entry_is_explained_left_out_of_bundles_and_replaced(
    cache, start, extra_toolkit, tmp_path
):
    cubin = start(cache_dir=cache)
    assert cubin.json("stats")["withdrawals"] == 1
    assert '"withdrawn"' in cubin("explain", "--json", *REQUEST, expect=None).stdout
    assert cubin.json("export", "all.bundle")["entries"] == 0
    assert cubin.json("compile", *REQUEST, "-o", "out")["cache"] == "miss"
    expected = oracle.compile(SOURCE, name="k.cu", toolkit=extra_toolkit("12.9"))
    assert (tmp_path / "out").read_bytes() == expected.image


def test_a_read_only_cache_brings_its_withdrawals(cache, start):
    cubin = start("--read-only-cache", cache)
    assert cubin.json("compile", *REQUEST)["cache"] == "miss"
    assert cubin.json("stats")["withdrawals"] == 1
