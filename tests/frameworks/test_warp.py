"""Real Warp under `cubin run`, with no GPU. The cases are in tests/programs/warp_job.py."""

import pytest

from support.daemon import Daemon
from support.framework_jobs import Node

SAME = ["fft", "source:#define V 1", 'source:#include "same.h"']
# Between the two processes, the header that each of these reaches is edited, or appears.
EDITED = [
    "cubin:headers",
    'source:#include "headers/outer.h"|#define V VALUE',
    'source:/**/ # /**/ inc\\|lude "headers/../headers/inner.h"|#define V VALUE',
    'source:#if __has_include("new.h")|#define V 1|#else|#define V 2|#endif',
]
LEFT_ALONE = {
    'source:#define NAME "same.h"|#include NAME': "a macro names one of its headers",
    "source:#define V __DATE__[0]": "it uses __DATE__",
    "cache_off": "warp.config.cache_kernels is off",
    "edited_meanwhile": "meanwhile.h has changed",
}
FILES = {
    "same.h": "#define V 1\n",
    "headers/outer.h": '#include "inner.h"\n',
    "headers/inner.h": "#define VALUE 4\n",
}
BROKEN = "source:rubbish"


@pytest.fixture(scope="module")
def daemon():
    with Daemon() as own:
        yield own


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    return Node("warp", tmp_path_factory.mktemp("first"), FILES)


@pytest.fixture(scope="module")
def first(daemon, node):
    return node.run(daemon, *SAME, *EDITED, "on_the_cpu:headers", *LEFT_ALONE, "damaged:yes")


@pytest.fixture(scope="module")
def again(daemon, first, node):
    """Warp names kernels after the paths of extra include folders, so this is in the same one."""
    return node.run(daemon, *EDITED, "on_the_cpu:headers")


@pytest.fixture(scope="module")
def edited(daemon, again, node):
    (node.folder / "headers/inner.h").write_text("#define VALUE 5\n")
    (node.folder / "new.h").touch()
    return node.run(daemon, *EDITED, "on_the_cpu:headers")


@pytest.fixture(scope="module")
def second(daemon, first, tmp_path_factory):
    other = Node("warp", tmp_path_factory.mktemp("second"), FILES)
    ranks = f"ranks:{daemon.address},{daemon.address},unix:{daemon.folder}/none"
    # The ranks come first, so that they fork from a process that has not reached its daemon.
    return other.run(daemon, ranks, *SAME, *LEFT_ALONE, "damaged:no", BROKEN)


@pytest.fixture(scope="module")
def plain(daemon, edited, node):
    return node.run(daemon, *EDITED, *SAME[1:], "damaged:no", BROKEN, cubind=False)


@pytest.mark.parametrize("case", SAME)
def test_a_second_process_in_another_folder_hits_with_equal_results(first, second, case):
    assert (first.compiled(case), second.compiled(case)) == (True, False)
    assert first.result(case) == second.result(case)
    assert "Exception" not in str(first.result(case))


def test_mathdx_routines_are_kept_too(first):
    assert first.rows["fft"]["compiles"] > 1


@pytest.mark.parametrize("case", EDITED)
def test_an_edited_header_gives_the_new_result(first, again, edited, plain, case):
    assert (again.compiled(case), again.result(case)) == (False, first.result(case))
    assert edited.result(case) == plain.result(case) != first.result(case)


def test_a_module_for_the_cpu_hits_and_follows_an_edit(first, again, edited):
    runs = [run.rows["on_the_cpu:headers"] for run in (first, again, edited)]
    assert [(run["result"], run["compiles"]) for run in runs] == [(4, 1), (4, 0), (5, 1)]
    assert again.report["engines"]["warp"]["hits"] == len(EDITED) + 1


@pytest.mark.parametrize("case", LEFT_ALONE)
def test_what_no_key_covers_is_compiled_and_counted(second, case):
    assert second.compiled(case)
    assert "Exception" not in str(second.result(case))
    assert LEFT_ALONE[case] in second.reasons


def test_an_error_is_the_frameworks_own(second, plain):
    assert second.result(BROKEN) == plain.result(BROKEN)
    assert "rubbish" in second.stderr


def test_a_damaged_module_is_compiled_again(second, plain):
    assert second.compiled("damaged:no")
    assert second.result("damaged:no") == plain.result("damaged:no")
    assert "lacks its .ptx file" in second.reasons


def test_two_ranks_compile_once_and_a_third_without_its_daemon_finishes(daemon, second):
    results, compiles = zip(*next(iter(second.rows.values()))["result"])
    assert len(set(results)) == 1
    assert (sum(compiles[:2]), compiles[2]) == (1, 1)
    assert f"{daemon.folder}/none" in second.reasons


def test_an_unknown_version_is_left_alone(daemon, first, node):
    # Warp's library must still be told the real version.
    newer = """
import sys, warp
class Newer(str):
    encode = warp.config.version.encode
def change(event, arguments):
    if event == "ctypes.dlsym" and arguments[1] == "wp_init":
        warp.config.version = Newer("99.0.0")
sys.addaudithook(change)
"""
    run = node.run(daemon, SAME[1], before=newer)
    assert run.result(SAME[1]) == first.result(SAME[1])
    assert "cubind does not know Warp 99.0.0" in run.reasons
    assert not run.report["engines"].get("warp", {}).get("requests")
