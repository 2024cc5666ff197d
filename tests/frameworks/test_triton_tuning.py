"""Triton's real autotuner under `cubin run`. The cases are in tests/programs/tuning_job.py."""

import os

import pytest

from support.daemon import Daemon
from support.framework_jobs import Node, wait_for
from support.tritons import VERSIONS

SAME = ["tuned", "tuned:picky", "tuned:local_atomic", "hooked", "zeroed", "pruned", "guessed"]
SAME += ["own_timer", "on_disk"]
EDITED = ["sized:16", "own_timer:-1", "within:tuned,JOB_GPU=H200,JOB_BEST=128"]
LEFT_ALONE = {
    "tuned:atomic": "has system-scope atomics",
    "tuned:fence": "has system-scope assembly",
    "tuned:volatile": "has volatile loads",
    "tuned:library": "calls an outside library",
    "within:own_timer,WORLD_SIZE=2": "hooks or timing function",
    "within:hooked,WORLD_SIZE=2": "hooks or timing function",
}
FIRST = [*SAME, *LEFT_ALONE, "tuned:broken", "damaged:yes"]


@pytest.fixture(scope="module")
def daemon():
    with Daemon() as own:
        yield own


@pytest.fixture(scope="module", params=VERSIONS)
def node(request, tmp_path_factory):
    return Node("tuning", tmp_path_factory.mktemp("node"), wheels=f"triton-{request.param}")


@pytest.fixture(scope="module")
def first(daemon, node):
    return node.run(daemon, *FIRST, "traced_on", "launcher_built_on")


@pytest.fixture(scope="module")
def second(daemon, node, first):
    return node.run(daemon, *SAME, *EDITED, *LEFT_ALONE, "damaged:no")


@pytest.fixture(scope="module")
def plain(daemon, node):
    return node.run(daemon, *FIRST, *EDITED, cubind=False)


def events(run, case, kind):
    return [one[1] for one in run.result(case)["events"] if one[0] == kind]


def test_a_first_run_calls_hooks_and_meets_errors_as_without_cubind(first, plain):
    for case in FIRST:
        for part in ("events", "outcome"):
            assert first.result(case)[part] == plain.result(case)[part], case
    assert plain.result("tuned")["outcome"] == 64
    assert plain.result("tuned:picky")["outcome"] == 32
    assert "tl.arange(0, 2)" in plain.result("tuned:broken")["outcome"]


def test_a_first_run_compiles_on_the_cores_that_are_its_share(daemon, node, first):
    cores = min(len(os.sched_getaffinity(0)), 4)
    assert first.result("tuned")["threads"] == (cores if cores > 1 else 0)
    cases = ["within:tuned,CUBIND_RETUNE=1,LOCAL_WORLD_SIZE=4096"]
    assert node.run(daemon, *cases).result(cases[0])["threads"] == 0


def test_the_programs_own_code_runs_only_on_its_own_thread(first):
    assert first.result("traced_on") == ["MainThread"]


def test_the_launcher_is_built_while_the_candidates_compile(first):
    has_threads = len(os.sched_getaffinity(0)) > 1
    assert first.result("launcher_built_on") == ("cubind" if has_threads else "MainThread")


def test_a_hit_times_nothing_and_fetches_only_the_winner(second, plain):
    for case in SAME:
        winner = plain.result(case)["outcome"]
        assert second.result(case)["outcome"] == winner, case
        assert events(second, case, "time") == [], case
        assert events(second, case, "compile") == events(second, case, "launch") == [winner], case
    assert second.result("zeroed")["events"][-2:] == plain.result("zeroed")["events"][-2:]
    assert second.report["engines"]["tuning"]["hits"] == len(SAME)


def test_another_gpu_size_or_timing_function_is_tuned_again(second, plain):
    for case in EDITED:
        assert second.result(case)["events"] == plain.result(case)["events"], case


def test_a_constant_that_tritons_key_lacks_is_tuned_again_and_both_results_stay(
    daemon, node, first
):
    edited = node.run(daemon, "tuned", JOB_SCALE="3", JOB_BEST="256")
    assert edited.result("tuned")["outcome"] == 256
    assert events(node.run(daemon, "tuned"), "tuned", "launch") == [64]


def test_what_ranks_may_tune_together_is_left_alone(second):
    for case, reason in LEFT_ALONE.items():
        assert len(events(second, case, "time")) == 4, case
        assert reason in second.reasons


def test_a_damaged_result_is_tuned_again(second):
    assert len(events(second, "damaged:no", "time")) == 4
    assert "the stored times are not those of these candidates" in second.reasons


def test_tuning_again_replaces_the_result_in_cubind_and_in_tritons_folder(
    daemon, node, second, tmp_path
):
    def winner(**more):
        return node.run(daemon, "on_disk", **more).result("on_disk")["outcome"]

    own = {"TRITON_CACHE_DIR": str(tmp_path)}
    assert winner(**own, JOB_BEST="256") == 64
    assert winner(**own, JOB_BEST="256", CUBIND_RETUNE="1") == 256
    assert winner(**own) == winner() == 256


def test_explain_names_the_part_of_the_key_that_changed(daemon, node, first):
    node.run(daemon, "zeroed", JOB_GPU="H20")
    [miss] = daemon.cubin("explain", "--recent", "-n", "1", "--json").json["requests"]
    assert (miss["subject"]["name"], miss["subject"]["kernel"]) == ("tuning", "scale")
    assert [(one["kind"], one["what"]) for one in miss["differences"]] == [("part", "GPU")]
    assert "in its key: GPU" in daemon.cubin("explain", "--recent", "-n", "1").stdout


def test_two_ranks_that_tune_together_finish_when_one_has_no_daemon(daemon, node, tmp_path):
    for name in ("to0", "to1"):
        os.mkfifo(tmp_path / name)
    case = f"in_step:{tmp_path}"
    for address in (daemon.address, f"unix:{tmp_path}/none"):
        other = node.start(daemon, case, RANK="1", WORLD_SIZE="2", CUBIND_ADDRESS=address)
        for run in (node.run(daemon, case, RANK="0", WORLD_SIZE="2"), wait_for(*other)):
            assert len(events(run, case, "time")) == 4


def test_tuning_can_be_turned_off_alone(daemon, node, first):
    run = node.run(daemon, "tuned", CUBIND_DISABLE="tuning")
    assert len(events(run, "tuned", "time")) == run.report["engines"]["triton"]["hits"] == 4
