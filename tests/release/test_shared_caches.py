"""What a release's daemons wrote to a shared cache still hits."""

import base64
import json
import shutil

import pytest

from support.fleet import flush
from support.servers import Nginx


@pytest.fixture
def compile_through(release, member, wheels, inputs, tmp_path):
    """Compiles with a new daemon on that shared cache. Returns where the result came from."""

    def compile_through(url, *flags):
        daemon = member(url, *flags, toolkits=[wheels])
        arguments = (
            "scale.cu",
            "--arch",
            "sm_90",
            "-Iinclude",
            "-DBLOCK=1",
            "-o",
            tmp_path / "out",
        )
        reply = daemon.cubin.json("compile", *arguments, cwd=inputs)
        flush(daemon)
        return reply["cache"]

    return compile_through


@pytest.mark.parametrize("name", ["folder", "signed_folder"])
def test_a_folder_hits(release, compile_through, inputs, tmp_path, name):
    folder = tmp_path / "shared"
    flags = ("--signing-key-file", inputs / "signing.key") if name == "signed_folder" else ()
    if release.is_new:
        compile_through(f"file://{folder}", *flags)
        release.keep_folder(f"shared/{name}", folder)
        shutil.rmtree(folder)
    shutil.copytree(release.folder / "shared" / name, folder)
    assert compile_through(f"file://{folder}", *flags) == "shared"


@pytest.mark.parametrize(
    "name, url",
    [
        ("http", "{server}/team"),
        ("bazel", "{server}/team?layout=bazel"),
        ("s3", "s3://kernels/team?endpoint={server}&anonymous"),
    ],
)
def test_a_web_server_hits(release, compile_through, name, url):
    if release.is_new:
        with Nginx() as server:
            compile_through(url.format(server=server.url))
            release.keep_folder(f"shared/{name}", server.root)
    with Nginx() as server:
        shutil.copytree(release.folder / "shared" / name, server.root, dirs_exist_ok=True)
        assert compile_through(url.format(server=server.url)) == "shared"


def test_redis_hits(release, compile_through, redis):
    sample = release.folder / "shared/redis.json"
    if release.is_new:
        compile_through(redis.url)
        names = sorted(redis.names("*"))
        values = {name: base64.b64encode(redis.call("GET", name)).decode() for name in names}
        sample.write_text(json.dumps(values, indent=2) + "\n")
        redis.call("FLUSHALL")
    for name, value in json.loads(sample.read_text()).items():
        redis.call("SET", name, last=base64.b64decode(value))
    assert compile_through(redis.url) == "shared"
