"""What `cubin run` tells of a job's cold start: the report, the trace and the closing summary."""

import json
import shlex
import sys
from itertools import pairwise

import pytest

from support import shim
from support.build import program
from support.cli import Cubin
from support.examples import with_package
from support.terminal import shown_on_terminal
from support.tritons import job_with, triton_env

NAMED = 'extern "C" __global__ void __launch_bounds__(32) {}(int* out) {{ *out = 1; }}'


@pytest.fixture
def cubin(start_daemon, tmp_path):
    return Cubin(start_daemon("--workers", 2).env, tmp_path)


def tallying(*events):
    """A command that reports these requests, as the processes of a long job would."""
    lines = "".join(json.dumps(event) + "\n" for event in events)
    return ["sh", "-c", f'printf %s {shlex.quote(lines)} >> "$CUBIND_TALLY"']


def on_a_terminal(cubin, *arguments):
    shown = shown_on_terminal([program("cubin"), *arguments], cubin.env, "stderr")
    return shown.decode().splitlines()


def test_the_report_has_a_row_for_each_request_and_counts_failures_apart(cubin):
    good, bad = NAMED.format("good"), NAMED.format("bad") + " nonsense"
    body = f"build({good!r}); build({good!r}); build({bad!r}); build({bad!r})\n"
    report = shim.run(cubin, shim.script(body + f"build({good!r}, '-time=t.csv')")).report
    rows = report["kernels"]
    assert [(row["kernel"], row["outcome"]) for row in rows] == [
        ("good", "compiled"),
        ("good", "hit"),
        ("bad", "failed"),
        ("bad", "failed"),
        ("good", "local"),
    ]
    assert report["failed"] == 2
    assert report["engines"] == {"nvrtc": {"requests": 5, "hits": 1, "compiled": 1}}
    assert report["uncached"][0].pop("seconds") == rows[4]["spent_seconds"]
    assert report["uncached"] == [
        {"engine": "nvrtc", "reason": rows[4]["reason"], "is_compile": True, "count": 1}
    ]
    assert "-time" in rows[4]["reason"]
    assert sum(row["spent_seconds"] for row in rows) == pytest.approx(report["spent_seconds"])


def test_the_python_clients_requests_are_counted_once(cubin, tmp_path):
    body = f"import cubind\nfor _ in range(2): cubind.compile({NAMED.format('go')!r}, arch='sm_90')"
    served = shim.run(cubin, [sys.executable, "-c", body], env=with_package({}))
    assert served.counts == (1, 1, 0)
    assert [row["kernel"] for row in served.report["kernels"]] == ["go", "go"]


def test_a_nested_run_counts_in_both(cubin, kernel, tmp_path):
    inner = [program("cubin"), "run", "-q", "--report", "inner.json", "--"]
    outer = shim.run(cubin, [*inner, *shim.script(f"build({kernel()!r})")])
    assert outer.counts == (0, 1, 0)
    assert json.loads((tmp_path / "inner.json").read_text())["kernels"] == outer.report["kernels"]


@pytest.mark.parametrize("first", ["hit", "compiled"])
def test_start_up_is_subtracted_from_the_time_saved(cubin, first):
    slow_start = {"outcome": first, "spent_micros": 600_000, "compile_micros": 100_000}
    hit = {"outcome": "hit", "spent_micros": 0, "compile_micros": 2_000_000}
    assert shim.run(cubin, tallying(slow_start, hit)).report["saved_seconds"] == pytest.approx(1.5)
    assert shim.run(cubin, tallying(slow_start)).report["saved_seconds"] == 0


def test_the_trace_has_a_track_for_each_process_and_worker(cubin, tmp_path):
    def rank(number):
        sources = [NAMED.format(f"k{number}_{i}") for i in range(3)]
        body = f"""
            from concurrent.futures import ThreadPoolExecutor
            list(ThreadPoolExecutor(3).map(build, {sources!r}))"""
        return shlex.join(shim.script(body))

    shim.run(cubin, ["sh", "-c", f"{rank(0)} & {rank(1)}; wait"], "--trace", "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    requests = {one["name"]: one for one in slices if one["cat"] == "nvrtc"}
    runs = [one for one in slices if one["cat"] == "worker"]
    assert len({one["pid"] for one in requests.values()}) == 2
    assert sorted(run["name"] for run in runs) == sorted(requests) and len(runs) == 6
    assert len({run["tid"] for run in runs}) <= 2
    for run in runs:
        request = requests[run["name"]]
        assert request["ts"] <= run["ts"] < run["ts"] + run["dur"] <= request["ts"] + request["dur"]
    named = {(one["pid"], one["tid"]) for one in events if one["name"] == "thread_name"}
    assert named == {(one["pid"], one["tid"]) for one in slices}
    for track in named:
        own = [one for one in slices if (one["pid"], one["tid"]) == track]
        assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in pairwise(own))
    assert "absent/t" in cubin("run", "--trace", "absent/t", "--", "true", expect=2).stderr


def test_on_a_terminal_a_long_wait_ends_with_where_it_went(cubin):
    short = {"outcome": "compiled", "kernel": "small", "spent_micros": 1_000_000}
    long = {"outcome": "local", "engine": "nvcc", "name": "a/\x1bbig.cu", "reason": "it links"}
    lost = {"outcome": "worker", "reason": "the macro varies"}
    job = tallying(short, long | {"spent_micros": 9_000_000}, lost)
    assert [" ".join(text.split()) for text in on_a_terminal(cubin, "run", "--", *job)[:-1]] == [
        "cubind: time waited, by engine",
        "9.0 s nvcc: 1 request, 0 hits",
        "1.0 s nvrtc: 1 request, 0 hits",
        "cubind: slowest kernels",
        "9.0 s \\x1bbig.cu (nvcc, local)",
        "1.0 s small (nvrtc, compiled)",
        "cubind: not cached",
        "1 nvcc: it links (9.0 s)",
        "cubind: compiled without prefix reuse",
        "1 the macro varies",
    ]
    assert len(on_a_terminal(cubin, "run", "--", *tallying(short))) == 1
    assert on_a_terminal(cubin, "run", "-q", "--", *job) == []
    assert cubin("run", "--", *job).stderr.count("\n") == 1


def test_the_time_of_a_call_that_is_left_to_the_real_compiler_is_counted(cubin, tmp_path):
    # The assembler is what takes the time.
    (tmp_path / "as").write_text('#!/bin/sh\nsleep 1.2; exec as "$@"\n')
    (tmp_path / "as").chmod(0o755)
    (tmp_path / "x.c").write_text("int x;")
    run = shim.run(cubin, ["gcc", f"-B{tmp_path}/", "-c", "x.c"])
    [row], [counted] = run.report["uncached"], cubin.json("stats")["uncached"]
    figures = [
        row["seconds"],
        counted["seconds"],
        run.report["uncached_seconds"],
        run.report["spent_seconds"],
    ]
    assert min(figures) >= 1.2
    assert " s outside the cache" in run.stderr


def test_a_triton_kernel_counts_once_and_is_in_the_hit_rate(cubin, tmp_path):
    job = job_with("compile_kernel(32); compile_kernel(64)")
    first = shim.run(cubin, job, env=triton_env(tmp_path)).report
    assert (first["requests"], first["compiled"], first["engines"]["ptxas"]["requests"]) == (
        2,
        2,
        2,
    )
    kernels = [row["spent_seconds"] for row in first["kernels"] if row["engine"] == "triton"]
    assert first["spent_seconds"] == pytest.approx(sum(kernels))
    assert cubin.json("stats")["hit_rate"] == 0
    assert shim.run(cubin, job, env=triton_env(tmp_path)).counts == (2, 0, 0)
    assert cubin.json("stats")["hit_rate"] == pytest.approx(2 / 6)
