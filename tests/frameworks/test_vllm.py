"""Real vLLM under `cubin run`, on the CPU. The cases are in tests/programs/vllm_job.py."""

import shutil

import pytest

from support.daemon import Daemon
from support.framework_jobs import PROGRAMS, Node, wait_for

FILES = {name: (PROGRAMS / name).read_text() for name in ("vllm_job_model.py", "vllm_job_late.py")}
# vLLM's own key, or its check of the sources, misses each of these.
EDITED = [
    "attribute:offset",
    "attribute:scale",
    "attribute:shift",
    "class_attribute",
    "global_value",
    "configuration",
    "variable",
    "edited:vllm_job_late.py",
    "edited:vllm_job_model.py",
    "package",
    "retuned",
]


@pytest.fixture(scope="module")
def daemon():
    with Daemon() as own:
        yield own


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    return Node("vllm", tmp_path_factory.mktemp("node"), FILES)


@pytest.fixture(scope="module")
def first(daemon, node):
    folders = {
        "VLLM_CACHE_ROOT": str(node.folder / "first"),
        "TRITON_CACHE_DIR": str(node.folder / "first triton"),
    }
    return node.run(daemon, "facts", "model", "damaged:yes", **folders)


@pytest.fixture(scope="module")
def second(daemon, node, first):
    shutil.move(node.folder / "first", node.folder / "moved")
    shutil.rmtree(node.folder / "first triton")
    lost = {"VLLM_CACHE_ROOT": str(node.folder / "moved"), "CUBIND_ADDRESS": "unix:/dev/null/none"}
    # It must end before the sources are edited.
    moved = node.start(daemon, "model", **lost)
    run = node.start(daemon, "facts", "model", "damaged:no", "await_file:go", *EDITED)
    moved = wait_for(*moved)
    (node.folder / "go").touch()
    return wait_for(*run), moved


def test_a_new_node_neither_inspects_the_class_nor_compiles(first, second):
    assert first.result("facts") == {"asked": True, "is_right": True}
    assert second[0].result("facts") == {"asked": False, "is_right": True}
    assert first.result("model") == {"is_right": True, "compiles": 1, "graphs": 2, "ptxas": None}
    assert second[0].result("model") == first.result("model") | {"compiles": 0, "graphs": 0}


def test_a_folder_that_was_moved_works_without_a_daemon(first, second):
    assert second[1].result("model") == first.result("model") | {"compiles": 0, "graphs": 0}


@pytest.mark.parametrize("case", EDITED)
def test_an_edit_gives_the_new_result(first, second, case):
    assert second[0].result(case) == first.result("model")


def test_a_damaged_model_is_compiled_again(first, second):
    assert second[0].result("damaged:no") == first.result("model")
    assert "BadZipFile" in second[0].reasons


def test_explain_names_what_changed(daemon, second):
    explanations = daemon.cubin("explain", "--recent", "-n", "30").stdout
    keyed = ["the program's variables: JOB_SCALE", "loaded code: vllm_job_model", "model"]
    for part in [*keyed, "traced: code: vllm_job_late"]:
        assert f"in its key: {part}\n" in explanations
