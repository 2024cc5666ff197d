"""What deploy/ ships is valid, and its command lines start a real daemon."""

import json
import os
import re
import shutil
import socket
import stat
import subprocess
import sys
import zipfile
from functools import partial
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml

from support import shim
from support.build import ROOT, program
from support.callers import token_of, write_tokens
from support.certificates import Authority
from support.cgroups import with_cgroup_files
from support.fleet import flush
from support.processes import daemons_started_under, mounted, new_container
from support.servers import Redis, free_port, needed_program
from support.tritons import job_with, triton_env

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
    "daemonset": {"mode": "daemonset", "filesSecret": "passwords"},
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
        one["spec"]["template"]["spec"]
        for one in rendered(values)
        if "template" in one.get("spec", {})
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
        in_use = {
            mount["name"] for one in containers(pod).values() for mount in one["volumeMounts"]
        }
        assert in_use == {volume["name"] for volume in pod["volumes"]}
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
    local = {"/run/cubind": str(tmp_path), ":9464": f":{port}"}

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
        for host in loopback_hosts():
            assert get(f"http://{host}:{port}{sidecar[probe]['httpGet']['path']}") == 200


@pytest.mark.parametrize("mode", ["sidecar", "daemonset", "pool"])
def test_each_modes_daemon_serves_triton_to_other_containers(mode, start_daemon, tmp_path):
    [spec] = pods(MODES[mode] | {"warm": {}, "sharedCaches": []})
    port, authority = free_port(), Authority(tmp_path / "tls")
    identity = authority.issue("cubind", "IP:127.0.0.1")
    local = {
        "/run/cubind": tmp_path,
        "[::]:9464": "127.0.0.1:0",
        "[::]:7411": f"127.0.0.1:{port}",
        "drain-delay=5s": "drain-delay=0s",
        "/etc/cubind/tls/tls.crt": identity.cert,
        "/etc/cubind/tls/tls.key": identity.key,
        "/etc/cubind/tokens/tokens": write_tokens(tmp_path / "tokens", "team"),
    }
    here = partial(re.sub, "|".join(map(re.escape, local)), lambda it: str(local[it[0]]))
    daemon = start_daemon(*map(here, containers(spec)["cubind"]["args"]))
    env = {"CUBIND_ADDRESS": f"unix:{tmp_path}/socket"} | {
        "sidecar": {},
        "daemonset": {"CUBIND_GUEST_SECRET": token_of("team")},
        "pool": {
            "CUBIND_ADDRESS": f"127.0.0.1:{port}",
            "CUBIND_SERVER_CA": str(authority.cert),
            "CUBIND_TOKEN": token_of("team"),
        },
    }[mode]
    job = [*new_container(), *job_with("compile_kernel(32)")]
    counts = [
        shim.run(daemon.cubin, job, env=triton_env(tmp_path, **env)).report["engines"]["triton"]
        for _ in range(2)
    ]
    assert [(one["compiled"], one["hits"]) for one in counts] == [(1, 0), (0, 1)]


def loopback_hosts():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return ["127.0.0.1"]
    return ["127.0.0.1", "[::1]"]


@pytest.mark.parametrize("mode", MODES)
def test_one_compile_fits_the_charts_memory_limit(mode, tmp_path):
    daemon = containers(pods(MODES[mode])[0])["cubind"]
    assert not [word for word in daemon["args"] if word.startswith("--worker-memory")]
    gibibytes = int(daemon["resources"]["limits"]["memory"].removesuffix("Gi"))
    prefix = with_cgroup_files(tmp_path, {"memory.max": gibibytes << 30})
    usage = run(*prefix, program("cubind"), "--help").stdout
    assert re.search(rf"--worker-memory[^(]*\(default:\s+{gibibytes * 3 // 4}\s*GiB", usage)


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


def test_composes_valkey_serves_the_daemon_and_no_other_local_user(member, kernel, tmp_path):
    services = yaml.safe_load((DEPLOY / "compose/compose.yaml").read_text())["services"]
    setup = services["valkey-password"]
    folder = setup["working_dir"]
    script = setup["command"][0].replace("$$", "$")
    passwords = set()
    for _ in range(2):
        run(*setup["entrypoint"], script, cwd=tmp_path, check=True)
        passwords.add((tmp_path / "password").read_text())
    assert list(map(len, passwords)) == [64]

    assert services["valkey"]["command"][1] == f"{folder}/valkey.conf"
    (flag,) = (word for word in services["cubind"]["command"] if "redis://" in word)
    with Redis("--include", tmp_path / "valkey.conf") as server:
        assert b"NOAUTH" in server.call("SET", "forged", "code")
        url = flag.partition("=")[2].replace("redis://valkey", server.url)
        daemon = member(url.replace(folder, str(tmp_path)))
        daemon.compile(kernel())
        assert flush(daemon).problem == ""
        assert daemon.stats()["shared_caches"][0]["writes"] == 1


def test_systemd_accepts_the_unit(tmp_path):
    text = (DEPLOY / "systemd/cubind.service").read_text()
    unit = tmp_path / "cubind.service"
    unit.write_text(text.replace("/usr/local/bin", str(program("cubind").parent)))
    (tmp_path / "cubind.service.d").mkdir()
    shutil.copy(DEPLOY / "systemd/shared-folder.conf", tmp_path / "cubind.service.d")
    verified = run(needed_program("systemd-analyze"), "verify", unit)
    assert (verified.returncode, verified.stderr) == (0, "")
    assert_known(re.findall("ExecStart=.*", text), "cubind")
    assert_known(re.findall("ExecStartPost=.*", text), "cubin", "health")


def test_the_units_drop_in_lets_a_dynamic_user_share_a_folder(member, kernel, tmp_path):
    def settings(*names):
        text = "".join((DEPLOY / "systemd" / name).read_text() for name in names)
        return dict(re.findall(r"(?m)^(\w+)=(.*)", text))

    def problem(unit, read_only=False):
        """Imitates what DynamicUser implies."""
        prefix = mounted(f"mount --bind -o ro {tmp_path} {tmp_path}") if read_only else []
        prefix += [sys.executable, str(ROOT / "tests/programs/no_setgid.py")]
        prefix += ["sh", "-c", f'umask {unit["UMask"]}; exec "$@"', "sh"]
        daemon = member(f"file://{tmp_path}", prefix=prefix)
        daemon.compile(kernel())
        return flush(daemon).problem

    tmp_path.chmod(0o2770)
    alone, both = settings("cubind.service"), settings("cubind.service", "shared-folder.conf")
    assert both["Environment"] == f"CUBIND_SHARED_CACHE=file://{both['ReadWritePaths']}"
    assert "umask to 0002" in problem(alone)
    assert not list(tmp_path.iterdir())
    assert problem(both) == ""
    modes = {
        (path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in tmp_path.glob("v1/**/*")
    }
    assert modes == {(True, 0o2770), (False, 0o660)}
    assert "ReadWritePaths" in problem(alone, read_only=True)


def test_the_image_gets_the_cccl_that_its_cuda_release_names(tmp_path):
    def wheel(name, version, *metadata):
        stem = f"{name.replace('-', '_')}-{version}"
        head = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *metadata]
        with zipfile.ZipFile(tmp_path / f"{stem}-py3-none-any.whl", "w") as archive:
            archive.writestr(f"{stem}.dist-info/METADATA", "\n".join(head) + "\n")
            archive.writestr(
                f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n"
            )
            archive.writestr(f"{stem}.dist-info/RECORD", "")
            archive.writestr(f"nvidia/{name}", version)

    for part in ("cuda-nvrtc", "cuda-runtime", "cuda-crt", "nvfatbin"):
        wheel(f"nvidia-{part}", "13.5.79")
    for version in ("13.0.85", "13.3.5.0.6", "13.4.0.0.1"):
        wheel("nvidia-cuda-cccl", version)
    needs = "Requires-Dist: nvidia-cuda-cccl==13.3.5.0.6.*; extra == 'cccl'"
    wheel("cuda-toolkit", "13.5.1", "Provides-Extra: cccl", needs)
    env = {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path), "PIP_CONFIG_FILE": os.devnull}
    done = run(DEPLOY / "container/fetch-toolkits", tmp_path / "out", "false", "13.5", env=env)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "out/13.5/nvidia/nvidia-cuda-cccl").read_text() == "13.3.5.0.6"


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
