"""Real JAX under `cubin run`, on the CPU. The cases are in tests/programs/jax_job.py."""

import os
import socket

import pytest

from support.daemon import Daemon
from support.framework_jobs import Node, version_is, wait_for

SAME = ["step", "eager", "large_constant:3", "on_devices:01", "scope:old", "exported", "slow"]
EDITED = ["step:3", "large_constant:4", "on_devices:10", "scope:new", "callback:4", "partitioned:4"]
LEFT_ALONE = {
    "dumped": "xla_dump_to is set",
    "cache_off": "jax_enable_compilation_cache is off",
    "with_variable:XLA_FLAGS=--xla_gpu_ptx_file=x": "xla_gpu_ptx_file is set",
    "partitioned:4": "the custom call CustomSPMDPartitioning",
}
VARIABLE = "with_variable:NVIDIA_TF32_OVERRIDE=0"
# With this, JAX's own key no longer tells two partitionings apart.
LAX_KEY = {"JAX_REMOVE_CUSTOM_PARTITIONING_PTR_FROM_CACHE_KEY": "1"}


@pytest.fixture(scope="module")
def daemon():
    with Daemon() as own:
        yield own


@pytest.fixture(scope="module")
def first(daemon, tmp_path_factory):
    node = Node("jax", tmp_path_factory.mktemp("first"))
    cases = [*SAME, "callback:3", "partitioned:3", "dumped", "damaged:yes"]
    return node.run(daemon, *cases, **LAX_KEY)


@pytest.fixture(scope="module")
def second(daemon, first, tmp_path_factory):
    node = Node("jax", tmp_path_factory.mktemp("second"))
    more = [VARIABLE, "on_one_core", "damaged:no", "cuda_tools:one", "cuda_tools:two"]
    return node.run(daemon, *dict.fromkeys([*SAME, *EDITED, *LEFT_ALONE, *more]), **LAX_KEY)


@pytest.fixture(scope="module")
def plain(daemon, tmp_path_factory):
    node = Node("jax", tmp_path_factory.mktemp("plain"))
    return node.run(daemon, *SAME, *EDITED, "damaged:no", cubind=False)


@pytest.mark.parametrize("case", SAME)
def test_a_second_process_in_another_folder_hits_with_equal_results(first, second, plain, case):
    assert (first.compiled(case), second.compiled(case)) == (True, False)
    assert first.result(case) == second.result(case) == plain.result(case)
    assert not isinstance(plain.result(case), str)


@pytest.mark.parametrize("case", EDITED)
def test_an_edit_gives_the_new_result(second, plain, case):
    assert second.result(case) == plain.result(case)
    assert not isinstance(plain.result(case), str)


def test_the_report_counts_executables(first, second):
    assert first.report["engines"]["jax"]["compiled"] >= len(SAME)
    assert second.report["engines"]["jax"]["hits"] >= len(SAME)


def test_what_jaxs_key_lacks_is_in_cubinds(second):
    assert second.compiled(VARIABLE)
    assert second.compiled("on_one_core") == (len(os.sched_getaffinity(0)) > 1)
    assert second.result("cuda_tools:one") != second.result("cuda_tools:two")


@pytest.mark.parametrize("case", LEFT_ALONE)
def test_what_no_key_covers_is_compiled_and_counted(second, case):
    assert second.compiled(case)
    assert LEFT_ALONE[case] in second.reasons


def test_a_dump_is_written_each_time(first, second):
    assert first.result("dumped") is second.result("dumped") is True


def test_a_damaged_executable_is_compiled_again(second, plain):
    assert second.compiled("damaged:no")
    assert second.result("damaged:no") == plain.result("damaged:no")
    assert "JaxRuntimeError" in second.reasons


def test_a_hit_fills_the_users_folder_as_a_compile_would(daemon, first, tmp_path):
    node, folder = Node("jax", tmp_path), tmp_path / "mine"
    served = node.run(daemon, "slow", JAX_COMPILATION_CACHE_DIR=str(folder))
    assert not served.compiled("slow")
    alone = node.run(daemon, "own_hits", cubind=False, JAX_COMPILATION_CACHE_DIR=str(folder))
    assert alone.result("own_hits") == [first.result("slow"), 1]


def test_two_processes_of_which_one_has_no_daemon_are_left_alone(daemon, first, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    node, cases = Node("jax", tmp_path), [f"rank:{port},{rank}" for rank in (0, 1)]
    lost = node.start(daemon, cases[1], CUBIND_ADDRESS=f"unix:{tmp_path}/none")
    for case, run in zip(cases, [node.run(daemon, cases[0]), wait_for(*lost)]):
        assert run.compiled(case)
        assert run.result(case) == first.result("step")
        assert "the job has several processes" in run.reasons


def test_an_unknown_version_is_left_alone(daemon, first, tmp_path):
    newer = version_is("jax._src.lib", "version_str", "0.99.0")
    run = Node("jax", tmp_path).run(daemon, "step", before=newer)
    assert run.result("step") == first.result("step")
    assert "cubind does not know JAX 0.99.0" in run.reasons
    assert not run.report["engines"].get("jax", {}).get("requests")
