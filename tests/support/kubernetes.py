"""A real kube-apiserver with its etcd, on loopback, and a stand-in for the kubelet."""

import base64
import contextlib
import json
import os
import shlex
import shutil
import ssl
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from support.build import BUILD, ROOT
from support.processes import wait_until
from support.servers import Server, free_port, needed_program

CHART = ROOT / "deploy/helm/cubind"
TOKEN = "token-of-the-tests"


class Etcd(Server):
    def __init__(self) -> None:
        program = needed_program("etcd")
        super().__init__()
        self.url, peer = f"http://127.0.0.1:{self.port}", f"http://127.0.0.1:{free_port()}"
        self.command = [program, "--data-dir=data", f"--initial-cluster=default={peer}"]
        self.command += [f"--listen-client-urls={self.url}", f"--advertise-client-urls={self.url}"]
        self.command += [f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"]
        self.start()


class ApiServer(Server):
    def __init__(self, etcd: Etcd) -> None:
        program = needed_program("kube-apiserver")
        super().__init__()
        self.url = f"https://127.0.0.1:{self.port}"
        (self.folder / "tokens.csv").write_text(f"{TOKEN},admin,1,system:masters\n")
        subprocess.run(["openssl", "genrsa", "-out", self.folder / "accounts.key"], check=True)
        flags = f"""--etcd-servers={etcd.url} --bind-address=127.0.0.1 --secure-port={self.port}
            --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=certs
            --token-auth-file=tokens.csv --service-cluster-ip-range=10.0.0.0/24
            --service-account-issuer={self.url} --service-account-key-file=accounts.key
            --service-account-signing-key-file=accounts.key
            --disable-admission-plugins=ServiceAccount --feature-gates=MutatingAdmissionPolicy=true
            --runtime-config=admissionregistration.k8s.io/v1beta1=true"""
        self.command = [program, *flags.split()]
        self.start()
        self._authority = self.folder / "certs/apiserver.crt"
        wait_until(self._is_ready, "kube-apiserver to be ready")

    def _is_ready(self) -> bool:
        with contextlib.suppress(OSError):
            return bool(self.call("GET", "/api/v1/namespaces/default"))
        return False

    def call(self, method: str, path: str, body: Any = None) -> Any:
        """The answer, with the server's warnings added to it."""
        tls = urllib.request.HTTPSHandler(
            context=ssl.create_default_context(cafile=self._authority)
        )
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({}), tls).open(
                request
            ) as it:
                return json.load(it) | {"warnings": it.headers.get_all("Warning", [])}
        except urllib.error.HTTPError as refusal:
            raise OSError(refusal.read().decode()) from None

    def helm(self, verb: str, release: str, values: Mapping[str, Any]) -> None:
        flags = [f"--kube-apiserver={self.url}", f"--kube-ca-file={self._authority}"]
        flags += [f"--kube-token={TOKEN}", f"--namespace={release}", "--create-namespace"]
        done = subprocess.run(
            [needed_program("helm"), verb, release, CHART, *flags, "--values", "-"],
            input=json.dumps(values),
            env={"HOME": str(self.folder)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr

    def secret(self, namespace: str, name: str) -> dict[str, str]:
        data = self.call("GET", f"/api/v1/namespaces/{namespace}/secrets/{name}")["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}


class Kubelet(contextlib.ExitStack):
    """Runs a pod's containers in turn, each in mount and pid namespaces, as its user and with a
    read-only root. Every image is this machine's system, and cubind's has /opt/cubind too."""

    def __init__(self, image_folders: Sequence[Path]) -> None:
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="cubind-node-")))
        self._shared = {one: one for one in [Path("/usr"), Path(sys.base_prefix), *image_folders]}
        self.cubind = self.folder / "cubind"
        install = ["cmake", "--install", BUILD, "--prefix", self.cubind, "--component", "cubind"]
        subprocess.run(list(map(str, install)), check=True, capture_output=True)

    def run(
        self, spec: Any, secrets: Mapping[str, Mapping[str, str]], image_env: Mapping[str, str]
    ) -> "subprocess.CompletedProcess[str]":
        """Returns how the first ordinary container ended."""
        pod = Path(tempfile.mkdtemp(dir=self.folder))
        for volume in spec["volumes"]:
            folder = pod / volume["name"]
            folder.mkdir()
            folder.chmod(0o777)
            for source in volume.get("projected", {}).get("sources", []):
                for name, text in secrets.get(source["secret"]["name"], {}).items():
                    (folder / name).write_text(text)
        for container in spec["initContainers"]:
            path = {"PATH": "/opt/cubind/bin:/usr/bin"}
            done = self._run(pod, spec, container, path, {Path("/opt/cubind"): self.cubind})
            assert done.returncode == 0, done.stderr
        return self._run(pod, spec, spec["containers"][0], image_env, {})

    def _run(
        self, pod: Path, spec: Any, container: Any, env: Mapping[str, str], own: dict[Path, Path]
    ) -> "subprocess.CompletedProcess[str]":
        root = pod / f"root-of-{container['name']}"
        for name in ("etc", "proc", "dev", "sys", "tmp"):
            (root / name).mkdir(parents=True)
        for name in ("bin", "lib", "lib64", "sbin"):
            (root / name).symlink_to(f"usr/{name}")
        shutil.copy("/etc/ld.so.cache", root / "etc")
        shutil.copytree("/etc/alternatives", root / "etc/alternatives", symlinks=True)
        mounts = [(place, source, True) for place, source in sorted((self._shared | own).items())]
        for one in container["volumeMounts"]:
            mounts.append(
                (
                    Path(one["mountPath"]),
                    pod / one["name"] / one.get("subPath", ""),
                    one.get("readOnly", False),
                )
            )
        steps = [
            ["mount", "--bind", "-o", "ro", root, root],
            ["mount", "-t", "proc", "proc", root / "proc"],
        ]
        for name in ("null", "zero", "urandom"):
            (root / "dev" / name).touch()
            steps.append(["mount", "--bind", f"/dev/{name}", root / "dev" / name])
        for place, source, is_read_only in mounts:
            inside = root / place.relative_to("/")
            inside.mkdir(parents=True, exist_ok=True)
            steps.append(["mount", "--bind", "-o", "ro" if is_read_only else "rw", source, inside])
        user = (spec.get("securityContext", {}) | container["securityContext"])["runAsUser"]
        variables = {**env, **{one["name"]: one["value"] for one in container.get("env", [])}}
        start = [
            "exec",
            "chroot",
            f"--userspec={user}:{user}",
            "--groups=",
            root,
            "/usr/bin/env",
            "-i",
        ]
        start += ["-C", container.get("workingDir", "/"), *map("=".join, variables.items())]
        script = " && ".join(
            shlex.join(map(str, step)) for step in [*steps, start + container["command"]]
        )
        return subprocess.run(
            ["unshare", "--mount", "--pid", "--kill-child", "sh", "-c", script],
            env={"PATH": f"{os.defpath}:/usr/sbin"},
            capture_output=True,
            text=True,
            timeout=280,
        )
