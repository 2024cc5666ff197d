"""Real torch.compile under `cubin run`, on the CPU. The cases are in programs/inductor_job.py."""

import pytest

from support.daemon import Daemon
from support.framework_jobs import Node, version_is, wait_for

# Whether AOTAutograd's key is complete, for cases that a second process must hit.
SAME = dict.fromkeys(["kernel", "training", "shapes", "default_dtype", "autocast", "aliases"], True)
SAME |= dict.fromkeys(
    ["attention", "threads", "variable", "own_decomposition", "with_options"], True
)
SAME |= dict.fromkeys(["backward", "fake", "mutation", "checkpointed"], False)
LEFT_ALONE = {
    "own_pattern": "has put __main__.<lambda> into the compiler",
    "own_function": "has put __main__.passes into the compiler",
    "own_pass": "has put __main__.Pass into the compiler",
    "own_lowering": "the custom operator job.lowered.default has a lowering",
    "dumped": "trace.enabled is set",
}
EDITED = [case for case in SAME if case not in ("kernel", "training", "shapes", "with_options")]
EDITED += [*LEFT_ALONE, "mutating_fake", "retained_and_traced", "offset", "own_fallback"]
# Edition 2 of these may hit.
SURVIVED = ["retained", "backward_autocast"]
# Edition 2 of these changes a setting between the forward and the backward pass.
LATE = ["late_autocast", "late_setting"]


@pytest.fixture(scope="module")
def daemon():
    with Daemon() as own:
        yield own


def node_in(folder):
    return Node("inductor", folder, wheels="vllm")


@pytest.fixture(scope="module")
def first(daemon, tmp_path_factory):
    cases = [*dict.fromkeys([*SAME, *EDITED]), *SURVIVED, *LATE, "user_kernel", "tune", "damaged"]
    node = node_in(tmp_path_factory.mktemp("first"))
    return node.run(daemon, *cases, JOB_EDITION="1", JOB_DAMAGES="1")


@pytest.fixture(scope="module")
def later(daemon, first, tmp_path_factory):
    node = node_in(tmp_path_factory.mktemp("later"))
    same = node.start(daemon, *SAME, "user_kernel", "tune", "damaged", "retuned", JOB_EDITION="1")
    edited = node.run(daemon, *SURVIVED, "user_kernel", "tune", *EDITED, JOB_EDITION="2")
    return wait_for(*same), edited


@pytest.mark.parametrize("case", SAME)
def test_a_second_process_in_another_folder_hits_with_equal_results(first, later, case):
    before, after = first.rows[case], later[0].rows[case]
    assert before["compiled"] == after["graphs"] > after["compiled"] == 0
    assert bool(after["autograd"]) == SAME[case]
    assert before["result"] == after["result"] == after["eager"]


def test_each_shape_variant_of_one_key_is_kept(later):
    assert later[0].rows["shapes"]["graphs"] == 2


@pytest.mark.parametrize("case", EDITED)
def test_an_edit_that_pytorchs_key_misses_gives_the_new_result(later, case):
    row = later[1].rows[case]
    assert row["compiled"]
    assert row["result"] == row["eager"]
    assert LEFT_ALONE.get(case, "") in later[1].reasons


@pytest.mark.parametrize("case", SURVIVED)
def test_a_backward_pass_that_is_called_in_another_way_gives_the_right_gradient(later, case):
    row = later[1].rows[case]
    assert row["graphs"]
    assert row["result"] == row["eager"]


def test_a_backward_pass_under_other_settings_gives_the_bits_of_a_run_without_cubind(
    daemon, first, tmp_path
):
    node = node_in(tmp_path)
    plain = node.start(daemon, *LATE, cubind=False, JOB_EDITION="2")
    served, plain = node.run(daemon, *LATE, JOB_EDITION="2"), wait_for(*plain)
    for case in LATE:
        assert served.rows[case]["autograd"] == 1
        assert served.result(case) == plain.result(case) != first.result(case), case


def test_the_time_of_a_graph_that_is_left_alone_is_counted(later):
    rows = [row for row in later[1].report["uncached"] if "__main__.Pass" in row["reason"]]
    assert [(row["is_compile"], row["seconds"] > 0) for row in rows] == [(True, True)]


def test_building_a_graphs_cpp_kernels_is_not_counted_as_saved(first, later):
    """The case `kernel` comes first, and its hit runs gcc again."""
    gcc = next(row for row in first.report["kernels"] if row["engine"] == "gcc")
    hit = next(row for row in later[0].report["kernels"] if row["name"] == "graph")
    assert (hit["outcome"], hit["compile_seconds"] < gcc["spent_seconds"]) == ("hit", True)


def test_an_edited_backward_gives_the_new_gradient(first, later):
    gradients = [run.result("backward")[1][0][0] for run in (first, later[1])]
    assert gradients == [2, 3]


def test_how_a_users_kernel_is_tuned_is_in_the_key(first, later):
    assert first.rows["user_kernel"] == later[0].rows["user_kernel"] != later[1].rows["user_kernel"]


def test_tuning_results_are_served_but_not_to_another_gpu_or_problem(first, later):
    maker = first.rows["tune"]["pid"]
    same, other = (
        [run.rows["tune"][one] for one in ("kernel", "timings", "padding")] for run in later
    )
    assert same == [maker, [maker, float("inf")], False]
    assert other == [None, [], None]


def test_a_kernel_from_another_folder_is_tuned_in_this_one(later):
    assert not any(path.startswith("/proc/") for path in later[0].rows["tune"]["paths"])


def test_tuning_again_compiles_the_graph_again(later):
    assert later[0].rows["retuned"]["compiled"] == 1


def test_a_damaged_graph_is_compiled_again(later):
    row = later[0].rows["damaged"]
    assert (row["compiled"], row["result"]) == (1, row["eager"])
    assert "UnpicklingError" in later[0].reasons


def test_explain_names_the_part_of_the_key_that_changed(daemon, later):
    misses = daemon.cubin("explain", "--recent", "-n", "100", "--json").json["requests"]
    changes = [[one["what"] for one in miss["differences"]] for miss in misses]
    assert ["Triton", "variables: TRITON_F32_DEFAULT"] in changes
    assert any(what.startswith("PyTorch's key: ") for names in changes for what in names)


def test_two_ranks_that_compile_together_finish_when_one_has_no_daemon(daemon, tmp_path):
    node, both = node_in(tmp_path), {"JOB_EDITION": "1", "JOB_STORE": str(tmp_path / "store")}
    lost = node.start(daemon, "ranks", RANK="1", CUBIND_ADDRESS=f"unix:{tmp_path}/none", **both)
    served = node.run(daemon, "ranks", RANK="0", **both)
    for run in (served, wait_for(*lost)):
        assert run.result("ranks") == run.rows["ranks"]["eager"]
        assert "ranks compile together" in run.reasons
    assert served.report["engines"]["inductor"]["hits"]


def test_an_unknown_version_is_left_alone(daemon, first, tmp_path):
    newer = version_is("torch", "__version__", "99.0.0")
    run = node_in(tmp_path).run(daemon, "training", before=newer, JOB_EDITION="1")
    assert run.result("training") == first.result("training")
    assert "cubind does not know PyTorch 99.0.0" in run.reasons
    assert not run.report["engines"].get("inductor")
