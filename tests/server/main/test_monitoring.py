"""Metrics, health, logs, the config file, and what deploy/monitoring ships."""

import collections
import contextlib
import json
import re
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from support import rpc
from support.build import ROOT, program
from support.fleet import flush, status_page
from support.processes import wait_until
from support.servers import needed_program
from support.sources import ENDLESS

MONITORING = ROOT / "deploy" / "monitoring"
METRICS = ("--metrics", "127.0.0.1:0")


def samples(daemon):
    lines = status_page(daemon, "/metrics")[1].splitlines()
    pairs = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    return {series: float(value) for series, value in pairs}


def promtool(*args, **how):
    command = [needed_program("promtool"), *args]
    done = subprocess.run(command, capture_output=True, text=True, check=False, **how)
    assert done.returncode == 0, done.stdout + done.stderr


def test_metrics_count_what_happened(member, kernel, tmp_path):
    daemon = member(f'file://{tmp_path}/a"b%0Ac', *METRICS)
    source = kernel()
    replies = [daemon.compile(text) for text in (source, source, source, "no program")]
    with pytest.raises(grpc.RpcError):
        daemon.compile(source, "sm_1")
    flush(daemon)
    got = samples(daemon)
    cache = f'cache="file://{tmp_path}/a\\"b\\nc"'
    expected = {
        'cubind_requests_total{outcome="ok",tier="miss"}': 1,
        'cubind_requests_total{outcome="ok",tier="memory"}': 2,
        'cubind_requests_total{outcome="compile_error",tier="miss"}': 1,
        'cubind_requests_total{outcome="timeout",tier="none"}': 0,
        'cubind_request_duration_seconds_count{tier="none"}': 1,
        'cubind_request_duration_seconds_bucket{tier="memory",le="+Inf"}': 2,
        "cubind_compiles_total": 2,
        "cubind_saved_seconds_total": pytest.approx(2e-6 * replies[0].compile_micros),
        "cubind_workers_limit": 1,
        f"cubind_shared_cache_up{{{cache}}}": 1,
        f'cubind_shared_cache_writes_total{{result="written",{cache}}}': 1,
    }
    assert {series: got.get(series) for series in expected} == expected
    assert status_page(daemon, "/etc/passwd")[0] == 404
    promtool("check", "metrics", input=status_page(daemon, "/metrics")[1])


def test_alerts_dashboard_and_manual_name_only_metrics_that_exist(member, pb, tmp_path):
    daemon = member(f"file://{tmp_path}", *METRICS)
    # A series with an `engine` label starts with its first event.
    daemon.compile("__global__ void k() {}")
    daemon.stub.CountUncached(pb.UncachedCalls(engine="nvcc"))
    series = samples(daemon)
    served = {name.partition("{")[0] for name in series}
    for path in (MONITORING / "alerts.yml", MONITORING / "dashboard.json"):
        named = set(re.findall(r"cubind_\w+", path.read_text()))
        assert len(named) > 5 and named <= served, path
    documented = set(re.findall(r"`(cubind_\w+)", (ROOT / "docs" / "monitoring.md").read_text()))
    assert documented == {re.sub("_(bucket|count|sum)$", "", name) for name in served}


def test_promtool_accepts_the_alerts_and_the_dashboards_queries(tmp_path):
    promtool("check", "rules", MONITORING / "alerts.yml")
    promtool("test", "rules", MONITORING / "alerts_test.yml")
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    queries = [re.sub(r"\$__\w+", "5m", t["expr"]) for panel in panels for t in panel["targets"]]
    rules = [{"record": f"query{i}", "expr": query} for i, query in enumerate(queries)]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.yml")


def test_after_sigterm_it_is_alive_but_not_ready_and_serves_for_the_delay(start_daemon, kernel):
    daemon = start_daemon(*METRICS, "--drain-delay", "1m", "--workers", 2)
    assert daemon.cubin.json("health", "--wait", "30s") == {"status": "serving"}
    assert status_page(daemon, "/readyz")[0] == 200
    with ThreadPoolExecutor(1) as threads:
        threads.submit(daemon.compile, ENDLESS)
        wait_until(lambda: samples(daemon)["cubind_workers_busy"], "the compile")
        daemon.process.terminate()
        wait_until(lambda: status_page(daemon, "/readyz")[0] == 503, "readiness to end")
        assert status_page(daemon, "/healthz")[0] == 200
        assert "not serving" in daemon.cubin("health", expect=3).stderr
        assert daemon.compile(kernel()).image
        daemon.kill()


def test_health_starts_no_daemon(user_cubin):
    assert user_cubin.json("health", expect=3)["error"]["kind"] == "unavailable"
    assert not user_cubin.json("stop")["stopped"]


def test_json_logs_are_one_object_a_line_with_the_requests_id(start_daemon, kernel):
    daemon = start_daemon("--log-format", "json", "--log-level", "debug")
    name = 'é"\t\\{"level": "critical"}.cu'
    request = rpc.request(kernel(), name=name)
    ids = [
        daemon.stub.Compile(request, metadata=[("x-request-id", given)]).request_id
        for given in ("job-7", 'not "plain"', "")
    ]
    assert ids[0] == "job-7" and ids[1] != ids[2] and re.fullmatch("[0-9a-f]{16}", ids[1])
    lines = [json.loads(line) for line in daemon.log.splitlines()]
    assert all(re.fullmatch(r"[-\d]{10}T[:.\d]{12}Z", line["time"]) for line in lines)
    assert [
        (line["request_id"], line["level"], line["tier"], line["outcome"], line["name"])
        for line in lines
        if "request_id" in line
    ] == [(ids[0], "info", "miss", "ok", name)] + [
        (i, "debug", "memory", "ok", name) for i in ids[1:]
    ]


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r")])
def test_the_command_line_beats_the_environment_which_beats_the_file(
    encoding, newline, start_daemon, tmp_path
):
    text = f"""# A comment.
        workers = 3  # Another.

        Log_Format = "JSON"
        single-tenant = true
        shared-cache = ["file://{tmp_path}/a #c?read-only", 'file://{tmp_path}/d']
        shared-cache = file://{tmp_path}/e?read-only=true"""
    config = tmp_path / "cubind.conf"
    config.write_text(text, encoding=encoding, newline=newline)
    from_file = start_daemon("--config", config)
    stats = from_file.stats()
    assert stats["max_workers"] == 3 and json.loads(from_file.log.splitlines()[0])
    assert [(cache["url"], cache["read_only"]) for cache in stats["shared_caches"]] == [
        (f"file://{tmp_path}/{name}", name != "d") for name in ("a #c", "d", "e")
    ]
    env = {"CUBIND_CONFIG": str(config), "CUBIND_WORKERS": "4"}
    assert start_daemon(env=env).stats()["max_workers"] == 4
    assert start_daemon("--workers", 5, env=env).stats()["max_workers"] == 5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("wrokers = 3", "line 1: wrokers is not a setting"),
        ("workers = many", "cubind.conf', line 1: workers: 'many' is not a whole number"),
        ("workers = 1\nworkers = 2", "line 2: workers takes one value"),
        ("[cubind]\nworkers = 1", "no sections"),
        ("shared-cache: redis://:s3cr3t@127.0.0.1:1", "name = value"),
        ('cache-dir = "open', "a quote or a list must end"),
        ("metrics = 9464", "127.0.0.1:9464"),
        (None, "No such file"),
    ],
)
def test_a_wrong_config_file_is_refused_by_name(text, message, user_env, tmp_path):
    if text:
        (tmp_path / "cubind.conf").write_text(text)
    command = [program("cubind"), "--config", "cubind.conf"]
    done = subprocess.run(
        command, env=user_env, cwd=tmp_path, capture_output=True, text=True, timeout=30, check=False
    )
    assert done.returncode == 2
    assert message in done.stderr and "s3cr3t" not in done.stderr


def test_the_log_gives_the_cause_of_a_refusal_but_not_the_callers_text(start_daemon, pb, kernel):
    daemon = start_daemon("--no-uploads")
    for fields in ({"options": ["--create-pch=/private/secret"]}, {"toolkit": "secret"}):
        with pytest.raises(grpc.RpcError):
            daemon.compile(kernel(), **fields)
    fetch = pb.ArtifactRequest(fetch=pb.ArtifactKey(kind="triton", name="secret", hash="h"))
    list(daemon.stub.ArtifactStream(iter([fetch])))
    assert "'--create-pch" in daemon.log and "the daemon runs with --no-uploads" in daemon.log
    assert "secret" not in daemon.log


def test_statsd_is_sent_what_each_counter_has_gained(start_daemon, kernel):
    totals = collections.Counter()
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        server.setblocking(False)
        for ending in (flush, lambda daemon: daemon.stop()):
            daemon, source = (
                start_daemon("--statsd", f"127.0.0.1:{server.getsockname()[1]}"),
                kernel(),
            )
            daemon.compile(source)
            flush(daemon)
            daemon.compile(source)
            ending(daemon)
            with contextlib.suppress(BlockingIOError):
                while line := server.recv(1500).decode():
                    name, value, tags = re.fullmatch(
                        r"(\w+):([\d.]+)\|c(?:\|#(.+))?", line
                    ).groups()
                    totals[name, tags] += float(value)
    assert totals["cubind_compiles_total", None] == 2
    assert totals["cubind_requests_total", "outcome:ok,tier:memory"] == 2
    assert ("cubind_artifact_fetches_total", "result:hit") in totals
