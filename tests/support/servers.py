"""Real servers on loopback, each in a folder of its own. All are context managers."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from support.build import BUILD, ROOT
from support.certificates import Identity
from support.processes import wait_until

AnyServer = TypeVar("AnyServer", bound="Server")


def find_program(name: str) -> str | None:
    """Among those that `scripts/setup --servers` installs, on PATH, or in /usr/sbin."""
    own = (str(BUILD / "servers" / part) for part in ("usr/bin", "usr/sbin", "conda/bin"))
    places = [*own, os.environ.get("PATH", ""), "/usr/sbin"]
    return shutil.which(name, path=":".join(places))


def needed_program(name: str) -> str:
    """Skips the test if it is missing, or fails it under CUBIND_TEST_NEEDS_SERVERS."""
    if found := find_program(name):
        return found
    reason = f"needs {name}, which scripts/setup --servers installs"
    if os.environ.get("CUBIND_TEST_NEEDS_SERVERS"):
        raise FileNotFoundError(reason)
    import pytest

    pytest.skip(reason)


def _ports() -> Iterator[int]:
    # Below the ephemeral range, so that no connection takes the port of a restarting server.
    first, count = 12000, 20000
    offset = os.getpid() * 211
    while True:
        offset += 1
        with socket.socket() as trial, contextlib.suppress(OSError):
            trial.bind(("127.0.0.1", first + offset % count))
            trial.close()
            yield first + offset % count


_free_ports = _ports()


def free_port() -> int:
    return next(_free_ports)


class Server:
    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="cubind-server-"))
        self.port = free_port()
        self.command: Sequence[object] = ()
        self.env: Mapping[str, str] = {}

    def start(self) -> None:
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(
                list(map(str, self.command)),
                cwd=self.folder,
                env={"HOME": str(self.folder), "TMPDIR": str(self.folder), **self.env},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            wait_until(self._accepts, f"{self.command[0]} to listen")
        except BaseException:
            self.close()
            raise

    def _accepts(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"{self.command[0]} exited:\n{self.log}")
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", self.port)) == 0

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def freeze(self) -> None:
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self.process.send_signal(signal.SIGCONT)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def close(self) -> None:
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self: AnyServer) -> AnyServer:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Redis(Server):
    """With `tls`, it demands of its clients a certificate from that authority."""

    def __init__(self, *flags: object, tls: tuple[Identity, Path] | None = None) -> None:
        program = needed_program("redis-server")
        super().__init__()
        self.url = f"{'rediss' if tls else 'redis'}://127.0.0.1:{self.port}"
        ports: list[object] = ["--port", self.port]
        if tls:
            ports = ["--port", 0, "--tls-port", self.port, "--tls-ca-cert-file", tls[1]]
            ports += ["--tls-cert-file", tls[0].cert, "--tls-key-file", tls[0].key]
        self.command = [program, "--bind", "127.0.0.1", "--save", "", *ports, *flags]
        self.start()

    def call(self, *words: object, last: bytes | None = None) -> bytes:
        """One command through redis-cli. `last` is a binary last argument."""
        flags = ["-h", "127.0.0.1", "-p", str(self.port), "--raw", *(["-x"] if last else [])]
        command = [needed_program("redis-cli"), *flags, *map(str, words)]
        done = subprocess.run(command, input=last, env={}, capture_output=True, check=True)
        return done.stdout.removesuffix(b"\n")

    def names(self, pattern: str) -> list[str]:
        return self.call("KEYS", pattern).decode().split()


class Nginx(Server):
    """WebDAV over `root`, or HTTP/2 with nginx's defaults. `extra` goes into the server's block."""

    def __init__(self, extra: str = "", tls: Identity | None = None, http2: bool = False) -> None:
        program = needed_program("nginx")
        super().__init__()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.root = self.folder / "root"
        self.root.mkdir()
        self.address = f"127.0.0.1:{self.port}"
        if not http2:
            extra += "dav_methods PUT; create_full_put_path on; client_max_body_size 128m;"
        if tls:
            extra += f"ssl_certificate {tls.cert}; ssl_certificate_key {tls.key};"
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        (self.folder / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid pid; events {{}}
            http {{
              access_log off; {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
              server {{
                listen 127.0.0.1:{self.port} {"ssl" if tls else ""} {"http2" if http2 else ""};
                root {self.root}; {extra}
              }}
            }}""")
        self.command = [program, "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]
        self.start()


class Seaweed(Server):
    """An S3 store that checks signatures, with the bucket `kernels`."""

    def __init__(self) -> None:
        program = needed_program("weed")
        super().__init__()
        self.key_id, self.secret = "test-key-id", "test/secret+access=key"
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.url = f"s3://kernels/team?endpoint={self.endpoint}"
        keys = [{"accessKey": self.key_id, "secretKey": self.secret}]
        user = {"name": "cubind", "credentials": keys, "actions": ["Admin", "Read", "Write"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        flags = "-s3 -s3.config=s3.json -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3.port.iceberg=0"
        flags += " -master.telemetry=false -master.peers=none -master.volumeSizeLimitMB=16"
        flags += " -volume.max=32 -volume.minFreeSpace=0"
        flags += f" -filer.localSocket=filer.sock -s3.localSocket=s3.sock -s3.port={self.port}"
        for part in ("master", "volume", "filer"):
            flags += f" -{part}.port={free_port()} -{part}.port.grpc={free_port()}"
        self.command = [program, "server", *flags.split(), f"-s3.port.grpc={free_port()}"]
        self.start()
        # It stores nothing for its first 15 s.
        wait_until(lambda: self._put("kernels") and self._put("kernels/up", "-dx"), "the bucket")

    def _put(self, path: str, *body: str) -> bool:
        flags = [*body, "--aws-sigv4", "aws:amz:us-east-1:s3", "-u", f"{self.key_id}:{self.secret}"]
        flags += ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "-w", "%{http_code}"]
        command = [needed_program("curl"), "-qs", "-XPUT", *flags, f"{self.endpoint}/{path}"]
        done = subprocess.run(command, env={}, capture_output=True, check=False)
        return done.stdout.endswith((b"200", b"409"))


class Haproxy(Server):
    """deploy/haproxy.cfg, with these daemons' gRPC and metrics ports in place of its own."""

    def __init__(self, daemons: Sequence[tuple[int, int]], *edits: tuple[str, str]) -> None:
        program = needed_program("haproxy")
        super().__init__()
        self.address = f"127.0.0.1:{self.port}"
        text = (ROOT / "deploy" / "haproxy.cfg").read_text()
        for old, new in edits:
            text = text.replace(old, new)
        lines = [line for line in text.splitlines() if line.split()[:1] != ["server"]]
        for number, (port, metrics) in enumerate(daemons, 1):
            lines.append(f"    server cubind-{number} 127.0.0.1:{port} port {metrics}")
        (self.folder / "haproxy.cfg").write_text("\n".join(lines) + "\n")
        self.env = {"CUBIND_PROXY_LISTEN": self.address}
        self.command = [program, "-db", "-f", "haproxy.cfg"]
        self.start()
