"""`cubin run --bundle`, and the lines of the manual that bake it into an image."""

import re
import subprocess
import sys

import pytest

from support import shim
from support.build import ROOT, program
from support.callers import LOOPBACK, Tenant, write_tokens
from support.cli import Cubin
from support.daemon import Daemon
from support.tritons import job_with, triton_env
from support.users import open_folder

# Its Artifact of 9 MiB is stored in pieces.
LARGE = """
from cubind_frameworks import client
with client.Request(client.Adapter("large"), "large", {}) as request:
    request.fetch() or request.store({"bin": bytes(range(256)) * (9 << 12) + b"."})
"""
JOB = [
    "sh",
    "-c",
    'echo "int x;" >x.c && gcc -c x.c && "$0" -c "$1" && "$0" -S -c "$2"',
    sys.executable,
    job_with(f"compile_kernel(32)\n{LARGE}")[-1],
    shim.script("build('__global__ void k() {}')")[-1],
]
ENGINES = {"gcc", "large", "nvrtc", "triton"}


def hit_engines(cubin, *flags):
    report = shim.run(cubin, JOB, *flags, env=triton_env(cubin.cwd)).report
    return {name for name, counts in report["engines"].items() if counts["hits"]}


@pytest.fixture(scope="module")
def baked(tmp_path_factory):
    """A folder with the job's bundle. Part of the job had hit, and the cache had more."""
    folder = tmp_path_factory.mktemp("baked")
    with Daemon() as daemon:
        cubin = Cubin(daemon.env, folder)
        shim.run(cubin, job_with("compile_kernel(32); compile_kernel(64)"), env=triton_env(folder))
        assert hit_engines(cubin, "--bundle", "app.bundle") == {"triton"}
        cubin("import", "app.bundle", "--cache-dir", "kernels")
        (folder / "k.cu").write_text("__global__ void other() {}")
        cubin("warm", "k.cu", "--arch", "sm_90")
        note = cubin("export", "only.bundle", "--only", "k.cu", "--arch", "sm_90").stderr
        assert "leaves out the cache's 3 Artifacts" in note
    return folder


def test_it_holds_what_the_job_used_and_nothing_else(baked, user_cubin):
    entries = user_cubin("cache", "list", "--json", "--cache-dir", baked / "kernels").json[
        "entries"
    ]
    assert [one["artifact"] for one in entries].count("triton") == 1


def test_the_manuals_two_lines_make_an_image_that_compiles_nothing(baked, user_env, tmp_path):
    manual = (ROOT / "docs/warm-up.md").read_text().replace("/opt/kernels", f"{tmp_path}/kernels")
    command, name, value = re.search(
        r"```dockerfile\nRUN (.*)\nENV (\w+)=(.*)\n```", manual
    ).groups()
    env = user_env | {"PATH": f"{program('cubin').parent}:{user_env['PATH']}"}
    subprocess.run(["sh", "-c", command], cwd=baked, env=env, check=True)
    image = Cubin(env | {name: value}, tmp_path)
    assert hit_engines(image, "--bundle", "again.bundle") == ENGINES
    assert image.json("stats")["compiles"] == 0
    # What a read-only cache has served is in a new bundle too.
    again, first = (
        image.json("import", one)["added"] for one in ("again.bundle", baked / "app.bundle")
    )
    assert (again >= len(ENGINES), first) == (True, 0)


@pytest.mark.parametrize(
    ("closed", "served"),
    [(None, ENGINES), (".", set()), ("kernels/v1/*", set()), ("kernels/v1/*/*", set())],
)
def test_another_tenant_is_served_what_every_user_may_read(
    baked, start_daemon, toolkit, tmp_path, closed, served
):
    tokens = write_tokens(tmp_path / "tokens", "team")
    with open_folder() as top:
        script = f'cp -R "$0" . && chmod -R a+rX . && {f"chmod o-rx {closed}" if closed else ":"}'
        subprocess.run(["sh", "-c", script, baked / "kernels"], cwd=top, check=True)
        daemon = start_daemon("--read-only-cache", top / "kernels", *LOOPBACK, "--tokens", tokens)
        assert hit_engines(Tenant(daemon, "team", tmp_path).cubin) == served


@pytest.mark.parametrize(("ending", "code"), [("exit 1", 1), ("kill -KILL $$", -9)])
def test_a_job_that_fails_leaves_the_bundle_as_it_was(cubin, tmp_path, ending, code):
    (tmp_path / "b").write_text("earlier")
    failed = cubin("run", "--bundle", "b", "--", "sh", "-c", ending, expect=code)
    assert "is not written" in failed.stderr
    assert (tmp_path / "b").read_text() == "earlier"
    cubin("run", "--bundle", "b", "--", "sh", "-c", "kill $$", expect=-15)
    cubin("import", "b")


def test_export_takes_what_a_read_only_cache_serves(start_daemon, tmp_path, kernel):
    (tmp_path / "k.cu").write_text(kernel())
    first = start_daemon()
    first.cubin("warm", tmp_path / "k.cu", "--arch", "sm_90")
    first.stop()
    cubin = Cubin(start_daemon("--read-only-cache", first.cache_dir).env, tmp_path)
    assert cubin.json("export", "b", "--only", "k.cu", "--arch", "sm_90")["entries"] == 1


def test_anothers_daemon_is_refused_before_the_job_starts(start_daemon, tmp_path):
    daemon = start_daemon(*LOOPBACK, "--tokens", write_tokens(tmp_path / "tokens", "team"))
    refused = Tenant(daemon, "team", tmp_path).cubin(
        "run", "--bundle", "b", "--", "touch", "ran", expect=2
    )
    assert "a daemon of your own" in refused.stderr
    assert not (tmp_path / "ran").exists()
