"""What deploy/ ships is valid, and its command lines start a real daemon."""

import json
import os
import re
import shutil
import subprocess
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml

from support.build import ROOT, program
from support.processes import daemons_started_under
from support.servers import free_port, needed_program

DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "helm/cubind"
WARM = {
    "sharedCaches": ["redis://valkey"],
    "warm": {"enabled": True, "claim": "runs", "recordings": ["a.jsonl"], "arch": "sm_90"},
}
MODES = {
    "sidecar": {
        "mode": "sidecar",
        "sidecar": {"image": "train:1", "command": ["python", "t.py"]},
        **WARM,
    },
    "daemonset": {"filesSecret": "passwords"},
    "open pool": {"mode": "pool", "pool": {"allowUnauthenticated": True}},
    "pool": {"mode": "pool", "pool": {"tlsSecret": "tls", "tokensSecret": "tokens"}},
}


def run(*command, **how):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **how)


def helm(verb, values, *flags):
    return run(
        needed_program("helm"),
        verb,
        CHART,
        "--kube-version",
        "1.31.0",
        "--values",
        "-",
        *flags,
        input=json.dumps(values),
    )


def rendered(values):
    done = helm("template", values)
    assert done.returncode == 0, done.stderr
    return list(yaml.safe_load_all(done.stdout))


def pods(values):
    return [
        one["spec"]["template"]["spec"] for one in rendered(values) if "template" in one["spec"]
    ]


def containers(pod):
    return {one["name"]: one for one in pod.get("initContainers", []) + pod["containers"]}


def assert_known(arguments, *command):
    usage = run(program(command[0]), *command[1:], "--help").stdout
    for flag in re.findall(r"--[a-z-]+", " ".join(arguments)):
        assert re.search(rf"{flag}\b(?!-)", usage), flag


@pytest.mark.parametrize("mode", MODES)
def test_the_chart_lints_and_its_pods_are_whole(mode):
    linted = helm("lint", MODES[mode], "--strict")
    assert linted.returncode == 0, linted.stdout
    for pod in pods(MODES[mode]):
        mounted = {
            mount["name"] for one in containers(pod).values() for mount in one["volumeMounts"]
        }
        assert mounted == {volume["name"] for volume in pod["volumes"]}
        assert_known(containers(pod)["cubind"]["args"], "cubind")


def test_the_pool_has_its_service_autoscaler_and_budget_and_is_never_open_by_default():
    kinds = {one["kind"] for one in rendered(MODES["pool"])}
    assert kinds == {"Deployment", "Service", "HorizontalPodAutoscaler", "PodDisruptionBudget"}
    assert "pool.allowUnauthenticated" in helm("template", {"mode": "pool"}).stderr


def test_the_sidecar_is_native_and_serves_a_program_through_its_own_arguments(
    start_daemon, kernel, tmp_path
):
    (pod,) = pods(MODES["sidecar"] | {"warm": {}, "sharedCaches": []})
    sidecar = containers(pod)["cubind"]
    assert sidecar in pod["initContainers"] and sidecar["restartPolicy"] == "Always"
    port = free_port()
    local = {"/run/cubind": str(tmp_path), "0.0.0.0:9464": f"127.0.0.1:{port}"}

    def here(text):
        return re.sub("|".join(local), lambda match: local[match[0]], text)

    daemon = start_daemon(*map(here, sidecar["args"]))
    env = {one["name"]: here(one["value"]) for one in containers(pod)["program"]["env"]}
    assert (
        program("cubin").parent.parent / "lib" / os.path.basename(env.pop("LD_PRELOAD"))
    ).exists()
    (tmp_path / "k.cu").write_text(kernel())
    assert (
        daemon.cubin.json("compile", tmp_path / "k.cu", "--arch", "sm_90", env=env)["cache"]
        == "miss"
    )
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert get(f"http://127.0.0.1:{port}{sidecar[probe]['httpGet']['path']}") == 200


def get(url):
    with build_opener(ProxyHandler({})).open(url, timeout=30) as response:
        return response.status


def test_compose_is_valid_and_so_is_its_prometheus():
    done = run(
        needed_program("docker-compose"),
        "-f",
        DEPLOY / "compose/compose.yaml",
        "config",
        "--format",
        "json",
    )
    assert done.returncode == 0, done.stderr
    assert_known(json.loads(done.stdout)["services"]["cubind"]["command"], "cubind")
    checked = run(needed_program("promtool"), "check", "config", DEPLOY / "compose/prometheus.yml")
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_systemd_accepts_the_unit(tmp_path):
    text = (DEPLOY / "systemd/cubind.service").read_text()
    unit = tmp_path / "cubind.service"
    unit.write_text(text.replace("/usr/local/bin", str(program("cubind").parent)))
    verified = run(needed_program("systemd-analyze"), "verify", unit)
    assert (verified.returncode, verified.stderr) == (0, "")
    assert_known(re.findall("ExecStart=.*", text), "cubind")
    assert_known(re.findall("ExecStartPost=.*", text), "cubin", "health")


def test_the_sbatch_script_fills_the_shared_folder(user_env, kernel, tmp_path):
    # One rank, without Slurm.
    (tmp_path / "srun").symlink_to(shutil.which("env"))
    (tmp_path / "shared").mkdir()
    (tmp_path / "k.cu").write_text(kernel())
    path = f"{tmp_path}:{program('cubin').parent}:{os.environ['PATH']}"
    rank = ["cubin", "compile", "k.cu", "--arch", "sm_90"]
    env = user_env | {"PATH": path, "TMPDIR": str(tmp_path)}
    done = run(
        "bash", DEPLOY / "slurm/train.sbatch", tmp_path / "shared", *rank, env=env, cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    assert list((tmp_path / "shared").glob("v1/*/*"))
    assert len(daemons_started_under(user_env["XDG_RUNTIME_DIR"])) == 1
