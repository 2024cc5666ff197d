"""Real CuTe DSL under `cubin run`, with no GPU. The cases are in tests/programs/cute_job.py."""

import pytest

from support.daemon import Daemon
from support.framework_jobs import Node, version_is

SAME = ["kernel", "host:3", "hooked", "linked:same.ptx", "declared:same.ptx"]
EDITED = [
    "constant:5",
    "host:4",
    "kernel:--opt-level 0",
    "kernel:--gpu-arch sm_100a",
    "linked:edited.ptx",
    "declared:edited.ptx",
]
LINE_INFO = "kernel:--generate-line-info"
LEFT_ALONE = {
    "kept_ptx": "dump-ptx-path is set",
    "no_cache": "CUTE_DSL_NO_CACHE is set",
    "kernel:--ptxas-options=-v": "the option -v is set",
    "warned": "the compiler gave a warning",
}
BROKEN = "with_ptx:rubbish;"


def node_with(folder, value):
    library = """.version 8.0\n.target sm_90\n.address_size 64
        .visible .func (.param .b32 out) outside() {{ st.param.b32 [out], {}; ret; }}\n"""
    return Node(
        "cute", folder, {"same.ptx": library.format(1), "edited.ptx": library.format(value)}
    )


@pytest.fixture(scope="module")
def daemon():
    with Daemon() as own:
        yield own


@pytest.fixture(scope="module")
def first(daemon, tmp_path_factory):
    cases = [*SAME, *EDITED[-2:], LINE_INFO, *LEFT_ALONE, "damaged:yes"]
    return node_with(tmp_path_factory.mktemp("first"), 2).run(daemon, *cases)


@pytest.fixture(scope="module")
def other_node(tmp_path_factory):
    return node_with(tmp_path_factory.mktemp("second"), 3)


@pytest.fixture(scope="module")
def second(daemon, first, other_node):
    return other_node.run(daemon, *SAME, *EDITED, LINE_INFO, *LEFT_ALONE, BROKEN, "damaged:no")


@pytest.fixture(scope="module")
def plain(daemon, other_node):
    cases = [*SAME, *EDITED, LINE_INFO, BROKEN, "damaged:no", "constant:19"]
    return other_node.run(daemon, *cases, cubind=False)


@pytest.mark.parametrize("case", SAME)
def test_a_second_process_in_another_folder_hits_with_equal_results(first, second, plain, case):
    assert (first.compiled(case), second.compiled(case)) == (True, False)
    assert first.result(case) == second.result(case) == plain.result(case)
    assert "Error" not in str(plain.result(case))


@pytest.mark.parametrize("case", [*EDITED, LINE_INFO])
def test_an_edit_gives_the_new_result(second, plain, case):
    assert second.compiled(case)
    assert second.result(case) == plain.result(case)
    assert "Error" not in str(plain.result(case))


def test_the_report_counts_modules(second):
    assert second.report["engines"]["cute"]["hits"] == len(SAME)


@pytest.mark.parametrize("case", LEFT_ALONE)
def test_what_no_key_covers_is_compiled_and_counted(first, second, case):
    assert second.compiled(case)
    assert second.result(case) == first.result(case)
    assert LEFT_ALONE[case] in second.reasons


def test_an_error_is_the_frameworks_own(second, plain):
    assert second.result(BROKEN) == plain.result(BROKEN)
    assert "rubbish" in plain.result(BROKEN)


def test_a_damaged_module_is_compiled_again(second, plain):
    assert second.compiled("damaged:no")
    assert second.result("damaged:no") == plain.result("damaged:no")
    assert "MLIRError" in second.reasons


def test_eight_ranks_compile_once_and_a_ninth_without_its_daemon_finishes(
    daemon, other_node, plain
):
    case = "ranks:" + ",".join([daemon.address] * 8 + [f"unix:{daemon.folder}/none"])
    run = other_node.run(daemon, case)
    results, compiles = zip(*run.result(case))
    assert set(results) == {plain.result("constant:19")}
    assert (sum(compiles[:8]), compiles[8]) == (1, 1)
    assert f"{daemon.folder}/none" in run.reasons


def test_an_unknown_version_is_left_alone(daemon, first, other_node):
    run = other_node.run(daemon, "kernel", before=version_is("cutlass", "__version__", "99.0.0"))
    assert run.result("kernel") == first.result("kernel")
    assert "cubind does not know CuTe DSL 99.0.0" in run.reasons
    assert not run.report["engines"].get("cute", {}).get("requests")
