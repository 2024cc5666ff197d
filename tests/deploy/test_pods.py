"""The chart in a real API server, and the pods that its policy makes, run in namespaces."""

import base64
import copy
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from support.build import ROOT
from support.kubernetes import ApiServer, Etcd, Kubelet
from support.nvcc import nvcc_of
from support.processes import wait_until
from support.servers import Redis, needed_program
from support.tritons import NEWEST, triton_folder

TEAMS = ["red", "blue"]
VALUES = {
    "pod": {"namespaces": TEAMS},
    "valkey": {"enabled": True},
    "cacheSize": 10_000_000_000,
    "imagePullSecrets": [{"name": "registry"}],
}
RESTRICTED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "readOnlyRootFilesystem": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}
SPEC = {
    "securityContext": {"runAsNonRoot": True, "runAsUser": 4321},
    "containers": [
        {
            "name": "job",
            "image": "train:1",
            "workingDir": "/scratch",
            # These names contain cubind's own.
            "env": [{"name": "TMPDIR", "value": "/scratch"}, {"name": "BUILD_AUDIT", "value": "1"}],
            "volumeMounts": [{"name": "cubind-state-of-job", "mountPath": "/scratch"}],
            "resources": {"limits": {"cpu": "2", "memory": "4Gi", "nvidia.com/gpu": "1"}},
            "securityContext": RESTRICTED,
        },
        {"name": "bare", "image": "logs:1", "securityContext": RESTRICTED},
    ],
    "volumes": [{"name": "cubind-state-of-job", "emptyDir": {}}],
}


def admit(cluster, namespace, spec=SPEC, label="enabled"):
    pod = {"metadata": {"name": "job", "labels": {"cubind": label}}, "spec": spec}
    return cluster.call("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", pod)


@pytest.fixture(scope="module")
def cluster():
    with Etcd() as etcd, ApiServer(etcd) as server:
        for name in [*TEAMS, "green", "cubind"]:
            labels = {
                f"pod-security.kubernetes.io/{how}": "restricted" for how in ("enforce", "warn")
            }
            server.call(
                "POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}}
            )
        server.helm("install", "cubind", VALUES | {"statsd": {"enabled": True}})
        server.helm("upgrade", "cubind", VALUES)
        wait_until(lambda: "initContainers" in admit(server, "red")["spec"], "the policy")
        wait_until(lambda: admit(server, "green")["warnings"], "the warning")
        yield server


def test_a_labelled_pod_gains_cubind_and_keeps_all_that_it_had(cluster):
    before, pod = admit(cluster, "red", label="no")["spec"], admit(cluster, "red")
    after = pod["spec"]
    assert pod["warnings"] == []
    assert [one["name"] for one in after.pop("initContainers")] == ["cubind-install"]
    assert after.pop("imagePullSecrets") == VALUES["imagePullSecrets"]
    del after["volumes"][1:]
    for container in after["containers"]:
        assert [one["name"] for one in container["env"][-3:]][0] == "LD_AUDIT"
        for field in ("env", "volumeMounts"):
            del container[field][-3:]
            container[field] or container.pop(field)
    assert after == before


def test_other_pods_and_containers_are_not_changed(cluster):
    plain = admit(cluster, "red", label="no")
    assert ("initContainers" in plain["spec"], plain["warnings"]) == (False, [])
    elsewhere = admit(cluster, "green")
    assert elsewhere["spec"] == plain["spec"]
    assert "pod.namespaces" in elsewhere["warnings"][0]
    changed = admit(cluster, "red")["spec"]
    assert admit(cluster, "red", changed)["spec"] == changed
    audited = copy.deepcopy(SPEC)
    audited["containers"][1]["env"] = [{"name": "LD_AUDIT", "value": "own.so"}]
    job, own = admit(cluster, "red", audited)["spec"]["containers"]
    assert (len(job["env"]), own["env"]) == (5, audited["containers"][1]["env"])


def test_the_init_container_asks_for_no_more_than_the_pod_does(cluster):
    [init] = admit(cluster, "red")["spec"]["initContainers"]
    amounts = {"cpu": "2", "memory": "4Gi"}
    assert init["resources"] == {"limits": amounts, "requests": amounts}
    bare = SPEC["containers"][1]
    small = SPEC | {"containers": [bare], "initContainers": [bare | {"name": "own"}]}
    small["resources"] = {"requests": {"cpu": "250m"}}
    assert [one["resources"] for one in admit(cluster, "red", small)["spec"]["initContainers"]] == [
        {},
        {},
    ]


def test_each_namespace_has_keys_of_its_own_which_an_upgrade_keeps(cluster):
    red, blue = (cluster.secret(name, "cubind-pod") for name in TEAMS)
    assert (
        len({one[name] for one in (red, blue) for name in ("signing-key", "valkey-password")}) == 4
    )
    assert "prefix=cubind-red&" in red["config"] and '"10000000000"' in red["config"]
    cluster.helm("upgrade", "cubind", VALUES)
    assert cluster.secret("red", "cubind-pod") == red
    cluster.helm("install", "other", {})
    key = cluster.secret("other", "other-cubind-pod")["signing-key"]
    for mode in ("daemonset", "pod"):
        cluster.helm("upgrade", "other", {"mode": mode})
    assert cluster.secret("other", "other-cubind-pod")["signing-key"] == key


def test_the_charts_servers_are_allowed_in_a_restricted_namespace(cluster):
    servers = cluster.call("GET", "/apis/apps/v1/namespaces/cubind/deployments")["items"]
    assert [one["metadata"]["name"] for one in servers] == ["cubind-valkey"]
    assert admit(cluster, "cubind", servers[0]["spec"]["template"]["spec"], "no")["warnings"] == []


def test_a_release_that_has_a_daemonset_keeps_it_without_naming_the_mode(cluster):
    cluster.helm("install", "nodes", {"mode": "daemonset", "serviceAccount": {"create": True}})
    cluster.helm("upgrade", "nodes", {"cacheSize": "1GiB"})
    [daemons] = cluster.call("GET", "/apis/apps/v1/namespaces/nodes/daemonsets")["items"]
    assert daemons["spec"]["template"]["spec"]["tolerations"][0]["key"] == "nvidia.com/gpu"


def test_the_kustomize_component_makes_the_same_pod_as_the_policy(cluster, tmp_path):
    def workload(kind, name, labels):
        version = "batch/v1" if kind == "Job" else "apps/v1"
        metadata = {"name": name, "labels": labels}
        return {
            "apiVersion": version,
            "kind": kind,
            "metadata": metadata,
            "spec": {"template": {"spec": SPEC}},
        }

    label = {"cubind": "enabled"}
    given = [
        workload("Deployment", "a", label),
        workload("Job", "b", label),
        workload("Job", "c", {}),
    ]
    (tmp_path / "given.yaml").write_text("\n---\n".join(map(json.dumps, given)))
    shutil.copytree(ROOT / "deploy/kustomize", tmp_path / "cubind")
    (tmp_path / "kustomization.yaml").write_text("{resources: [given.yaml], components: [cubind]}")
    built = subprocess.check_output([needed_program("kustomize"), "build", tmp_path], timeout=60)
    *changed, other = (one["spec"]["template"]["spec"] for one in yaml.safe_load_all(built))
    assert other == SPEC
    wanted = admit(cluster, "red")["spec"]
    del wanted["imagePullSecrets"]
    wanted["volumes"].sort(key=str)
    assert len(changed) == 2
    for spec in changed:
        got = admit(cluster, "red", spec, label="no")["spec"]
        got["initContainers"][0]["resources"] = wanted["initContainers"][0]["resources"]
        assert got | {"volumes": sorted(got["volumes"], key=str)} == wanted


@pytest.fixture(scope="module")
def valkey(cluster, tmp_path_factory):
    """Redis, with the configuration that the chart gives to Valkey."""
    config = tmp_path_factory.mktemp("valkey") / "valkey.conf"
    config.write_text(cluster.secret("cubind", "cubind-valkey")["valkey.conf"])
    with Redis("--include", config) as server:
        yield server


@pytest.fixture(scope="module")
def run_pod(cluster, valkey, toolkit):
    if os.geteuid() != 0 or subprocess.run(["unshare", "--mount", "--pid", "true"]).returncode:
        pytest.skip("needs root, for namespaces and another user")
    python = str(Path(sys.executable).resolve())
    folders = [ROOT / "tests/programs", triton_folder(NEWEST)]
    image_env = {
        "PATH": f"{Path(python).parent}:/usr/bin",
        "PYTHONPATH": ":".join(map(str, folders)),
        "LD_PRELOAD": "libresolv.so.2",
        "TRITON_CACHE_DIR": "/scratch/triton",
    }
    job = [python, "-m", "pod_job", str(toolkit.library), str(nvcc_of())]

    def run(namespace, command=job, *more, user=4321, edit=lambda config: config):
        spec = admit(cluster, namespace)["spec"]
        spec["containers"][0]["command"] = [*command, *more]
        spec["securityContext"]["runAsUser"] = user
        files = cluster.secret(namespace, "cubind-pod")
        local = files["config"].replace("cubind-valkey.cubind.svc", f"127.0.0.1:{valkey.port}")
        files["config"] = edit(local) + "\nshared-timeout = 20s\n"
        return node.run(spec, {"cubind-pod": files}, image_env)

    with Kubelet([*folders, toolkit.root.resolve(), nvcc_of().resolve().parents[1]]) as node:
        run.job, run.node = job, node
        yield run


def report_of(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def compiles(report):
    stats = report["stats"]
    return set(stats["compiles_by_engine"]) | (
        {"triton"} if stats["artifacts"]["uploads"] else set()
    )


def test_a_second_pod_compiles_nothing_and_another_namespace_shares_nothing(run_pod):
    first = report_of(run_pod("red", run_pod.job, "_exit"))
    assert compiles(first) >= {"nvrtc", "nvcc", "gcc", "triton"}
    assert (first["pid"], first["stats"]["errors"]) == (1, {})
    assert {"libresolv.so.2", "libcubind-shim.so"} <= set(first["libraries"])

    second = report_of(run_pod("red", ["sh", "-c", '"$@"; true', "sh"], *run_pod.job, user=777))
    assert (compiles(second), second["outputs"]) == (set(), first["outputs"])
    assert second["stats"]["hit_rate"] == 1
    assert {row["reason"] for row in second["stats"]["uncached"]} <= {"not_a_compile"}

    # Its password opens no other prefix.
    other = run_pod(
        "blue", edit=lambda config: config.replace("prefix=cubind-blue", "prefix=cubind-red")
    )
    assert compiles(report_of(other)) == compiles(first)
    assert "NOPERM" in report_of(other)["stats"]["shared_caches"][0]["last_error"]


def test_a_pod_whose_settings_are_broken_still_runs(run_pod):
    done = run_pod(
        "red", ["sh", "-c", "echo 'int x;' >a.c && gcc -c a.c && ls"], edit=lambda _: "?"
    )
    assert (done.returncode, done.stdout.split()) == (0, ["a.c", "a.o"])
    assert "runs without the cache" in done.stderr


def test_doctor_in_a_pod_compiles_through_each_framework(run_pod):
    def checks(*variables):
        done = run_pod("red", ["env", *variables, "/opt/cubind-pod/bin/cubin", "doctor", "--json"])
        return {one["check"]: one for one in json.loads(done.stdout)["checks"]}

    healthy, disabled = checks(), checks("CUBIND_DISABLE=triton")
    assert (healthy["shim"]["status"], healthy["triton"]["status"]) == ("ok", "ok")
    assert disabled["triton"]["status"] == "problem"
    assert "CUBIND_DISABLE" in disabled["triton"]["detail"]
    unlabelled = checks("-u", "LD_PRELOAD", "KUBERNETES_SERVICE_HOST=127.0.0.1")
    assert "cubind=enabled" in unlabelled["shim"]["fix"]


def test_a_bundle_in_the_image_serves_a_pod_with_no_shared_cache(cluster, run_pod):
    script = '/opt/cubind-pod/bin/cubin run -q --bundle b -- "$@" >&2 && base64 b'
    baked = run_pod("red", ["sh", "-c", script, "sh"], *run_pod.job)
    assert baked.returncode == 0, baked.stderr
    (run_pod.node.cubind / "app.bundle").write_bytes(base64.b64decode(baked.stdout))
    values = VALUES | {"valkey": {"enabled": False}, "bundle": {"path": "/opt/cubind/app.bundle"}}
    cluster.helm("upgrade", "cubind", values)
    try:
        wait_until(lambda: len(admit(cluster, "red")["spec"]["initContainers"]) == 2, "the policy")
        served = report_of(run_pod("blue", user=555))
    finally:
        cluster.helm("upgrade", "cubind", VALUES)
    assert (compiles(served), served["stats"]["shared_caches"]) == (set(), [])
