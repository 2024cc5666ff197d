"""Command lines, variables and configuration files that were written for a release keep working."""

import json
import os
import re
import shutil
import subprocess
import time

import pytest

from support import shim
from support.build import program
from support.callers import LOOPBACK, tcp_address, token_of, write_tokens
from support.certificates import Authority
from support.cli import Cubin
from support.nvcc import nvcc_of
from support.releases import SAMPLES
from support.servers import free_port

# By the release that added them. Each has the arguments that it requires, in capitals.
COMMANDS = {
    "0.1.0": """
        cubind, cubin compile FILE, cubin run, cubin warm FILE, cubin explain, cubin export FILE,
        cubin import FILE, cubin cache list, cubin cache verify, cubin cache prune,
        cubin cache clear, cubin inspect FILE, cubin stats, cubin toolkits, cubin health,
        cubin doctor, cubin stop, cubin completion
    """,
    "0.2.0": "cubin artifact KIND HASH STEM, cubin daemons",
    "0.3.0": "cubin flush",
}
FLAG = r"(?<![\w-])(?:--[a-z][\w-]*|-[A-Za-z]\b)"
FORMS = ["command line", "environment", "file"]


@pytest.fixture
def run(user_env, tmp_path):
    del user_env["CUBIND_AUDIT_EVERY"]  # It would outrank the configuration file.

    def run(name, *args, env=None):
        how = {"env": user_env | (env or {}), "cwd": tmp_path, "stdin": subprocess.DEVNULL}
        command = [program(name), *args]
        return subprocess.run(command, capture_output=True, text=True, timeout=20, **how)

    return run


@pytest.mark.parametrize(
    "command",
    [
        pytest.param(command.strip(), marks=pytest.mark.since(version))
        for version, commands in COMMANDS.items()
        for command in commands.split(",")
    ],
)
def test_each_flag_is_known_and_takes_a_value_as_before(release, run, command):
    words = command.split()
    name = "flags/" + "_".join(word for word in words if word.islower())
    assert re.search(r"\d+\.\d+\.\d+", run(*words, "--version").stdout)
    helped = run(*words, "--help")
    assert (helped.returncode, run(*words, "-h").stdout) == (0, helped.stdout)
    if release.is_new:
        (release.folder / "flags").mkdir(exist_ok=True)
        flags = set(re.findall(FLAG, helped.stdout)) - {"-h", "--help", "--version"}
    else:
        flags = [fact.split()[0] for fact in release.facts(name)]

    # A command line with an unknown flag runs nothing. The refusal names the flag before it too if
    # that is unknown, and instead if that lacks its value.
    meanings = {(True, False): "takes a value", (False, True): "is a switch"}
    facts = []
    for flag in flags:
        refusal = run(*words, "--no-such-flag", flag)
        assert refusal.returncode == 2, flag
        named = re.findall(FLAG, refusal.stderr)
        if "--no-such-flag" not in named:
            named.append(flag)  # A short flag is refused under its long name.
        if meaning := meanings.get((flag in named, "--no-such-flag" in named)):
            facts.append(f"{flag} {meaning}")
    release.check(name, facts)


def given_as(form, settings, folder):
    """The daemon's arguments and environment for these settings. A value may be a list."""
    lists = {name: v if isinstance(v, list) else [v] for name, v in settings.items()}
    pairs = [(name, value) for name, values in lists.items() for value in values]
    if form == "command line":
        return [f"--{name}" if value is True else f"--{name}={value}" for name, value in pairs], {}
    if form == "environment":
        variables = {name: "CUBIND_" + name.upper().replace("-", "_") for name in lists}
        return [], {variables[name]: ",".join(map(str, values)) for name, values in lists.items()}
    (folder / "cubind.conf").write_text("".join(f"{name} = {value}\n" for name, value in pairs))
    return [], {"CUBIND_CONFIG": str(folder / "cubind.conf")}


@pytest.mark.parametrize("form", FORMS[1:])
def test_each_setting_is_read_from_the_environment_and_the_file(release, run, form, tmp_path):
    """The daemon refuses a bad value, so it has read it. The next two tests cover these four."""
    (tmp_path / "file").touch()
    for fact in release.facts("flags/cubind"):
        name = fact.split()[0].removeprefix("--")
        if name in ("config", "cache-dir", "toolkit", "host-compiler"):
            continue
        settings = {name: f"{tmp_path}/file/bad"}
        if name == "signing-key-file":
            settings["shared-cache"] = f"file://{tmp_path}"
        arguments, env = given_as(form, settings, tmp_path)
        assert run("cubind", *arguments, env=env).returncode == 2, name


@pytest.mark.parametrize("form", FORMS)
def test_a_daemon_starts_with_every_setting(form, run, user_env, extra_toolkit, tmp_path):
    authority = Authority(tmp_path / "tls")
    identity = authority.issue("localhost")
    (tmp_path / "signing.key").write_text("0123456789abcdef\n")
    (tmp_path / "empty.jsonl").write_text('{"source": ""}\n')
    address = f"unix:{user_env['XDG_RUNTIME_DIR']}/socket"
    switches = """allow-unauthenticated allow-clear-tokens allow-unsandboxed single-tenant
        no-prefix-reuse no-ahead no-uploads detach"""
    sizes = """tenant-cache-size tenant-memory-cache-size cache-size memory-cache-size prefix-memory
        shared-max-size shared-queue-size worker-memory max-pending-size max-file-size
        max-headers-size max-image-size"""
    times = """shared-timeout shared-lease shared-wait shared-flush-timeout compile-timeout
        program-timeout client-timeout drain-delay drain-timeout idle-exit"""
    counts = """max-tenants workers max-queue max-calls audit-every max-headers max-options
        max-name-expressions max-targets"""
    settings = {
        **dict.fromkeys(switches.split(), True),
        **dict.fromkeys(sizes.split(), "1GiB"),
        **dict.fromkeys(times.split(), "30s"),
        **dict.fromkeys(counts.split(), 37),
        "listen": [address, "127.0.0.1:0"],
        "socket-mode": "0660",
        "tls-cert": identity.cert,
        "tls-key": identity.key,
        "tls-client-ca": authority.cert,
        "tokens": write_tokens(tmp_path / "tokens", "ada"),
        "cache-dir": tmp_path / "cache",
        "read-only-cache": SAMPLES / "cache_v1",
        "warm": "empty.jsonl",
        "warm-arch": "sm_90",
        "shared-cache": [f"file://{tmp_path}/a", f"file://{tmp_path}/b?read-only"],
        "signing-key-file": "signing.key",
        "toolkit": extra_toolkit("12.9").root,
        "log-level": "debug",
        "log-file": "log",
        "log-format": "json",
        "metrics": "127.0.0.1:0",
        "statsd": f"127.0.0.1:{free_port()}",
    }
    del user_env["CUBIND_CACHE_DIR"]
    arguments, env = given_as(form, settings, tmp_path)
    started = run("cubind", *arguments, env=env)
    assert started.returncode == 0, started.stderr
    cubin = Cubin(user_env | {"CUBIND_ADDRESS": address})
    stats, offer = cubin.json("stats"), cubin.json("toolkits")
    assert (stats["max_workers"], stats["cache_folder"]) == (37, str(tmp_path / "cache"))
    assert [cache["read_only"] for cache in stats["shared_caches"]] == [False, True]
    assert [toolkit["version"] for toolkit in offer["toolkits"]] == ["12.9"]
    assert set(offer["limits"].values()) >= {37, 1 << 30}
    assert os.stat(address.removeprefix("unix:")).st_mode & 0o777 == 0o660
    assert (tmp_path / "log").read_text().startswith("{")


@pytest.mark.parametrize("form", FORMS[1:])
def test_a_daemon_takes_its_host_compiler(form, start_daemon, tmp_path):
    _, env = given_as(form, {"host-compiler": "g++"}, tmp_path)
    daemon = start_daemon(env=env, toolkits=[nvcc_of().parents[1]])
    offered = [nvcc["host_compiler"] for nvcc in daemon.cubin.json("toolkits")["nvcc"]]
    assert offered == [os.path.realpath(shutil.which("g++"))]


@pytest.mark.parametrize("form", FORMS[:2])
def test_a_client_takes_its_address_and_credentials(form, run, start_daemon, tmp_path):
    authority = Authority(tmp_path / "tls")
    server, client = authority.issue("server", "DNS:cubind.test"), authority.issue("ada")
    flags = ("--tls-cert", server.cert, "--tls-key", server.key, "--tls-client-ca", authority.cert)
    daemon = start_daemon(*LOOPBACK, *flags, "--tokens", write_tokens(tmp_path / "tokens", "ada"))
    (tmp_path / "token").write_text(token_of("ada"))
    settings = {
        "address": tcp_address(daemon),
        "server-ca": authority.cert,
        "server-name": "cubind.test",
        "client-cert": client.cert,
        "client-key": client.key,
        "token-file": tmp_path / "token",
    }
    arguments, env = given_as(form, settings, tmp_path)
    answer = run("cubin", "stats", "--json", *arguments, env=env)
    assert json.loads(answer.stdout).get("pid") == daemon.pid, answer.stderr


def test_a_variable_keeps_a_job_from_being_remembered(start_daemon, kernel):
    daemon = start_daemon()
    job = shim.script(f"build({kernel()!r}); build({kernel()!r})")
    for env, is_remembered in (({"CUBIND_AHEAD": "0"}, False), ({}, True)):
        daemon.cubin("run", "--", *job, env=env)
        daemon.restart()
        assert any(daemon.cache_dir.glob("sequences/*/*/*")) == is_remembered


def test_a_configuration_file_keeps_its_syntax_and_comes_last(start_daemon, tmp_path):
    (tmp_path / "cubind.conf").write_text(
        "# A comment\n; Another\n\n"
        "Max_Options = 11  # Any letter case, and a comment\n"
        "--max-targets=12\n"
        "max-headers = 1\n"
        "max-name-expressions = 1\n"
        "max-file-size = 1.5 MiB\n"
        "single-tenant = yes\n"
        f"""shared-cache = ["file://{tmp_path}/a #1", 'file://{tmp_path}/b']\n"""
        f"shared-cache = file://{tmp_path}/c d\n"
    )
    env = {"CUBIND_MAX_HEADERS": "13", "CUBIND_MAX_NAME_EXPRESSIONS": "2"}
    flags = ("--config", tmp_path / "cubind.conf", "--max-name-expressions", 14)
    daemon = start_daemon(*flags, env=env)
    limits = daemon.cubin.json("toolkits")["limits"]
    names = ("options", "targets", "headers", "name_expressions", "file_bytes")
    assert [limits[name] for name in names] == [11, 12, 13, 14, 3 << 19]
    urls = [cache["url"] for cache in daemon.stats()["shared_caches"]]
    assert urls == [f"file://{tmp_path}/{name}" for name in ("a #1", "b", "c d")]


@pytest.mark.parametrize(
    "sizes",
    [
        {"5000": 5000, "6000B": 6000},
        {"2K": 2 << 10, "2KB": 2000},
        {"2Mi": 2 << 20, "1.5 mb": 1_500_000},
        {"0.5GiB": 1 << 29, "0.001TB": 10**9},
    ],
    ids=" ".join,
)
def test_sizes_keep_their_meaning(start_daemon, sizes):
    first, second = sizes
    daemon = start_daemon("--max-file-size", first, "--max-headers-size", second)
    limits = daemon.cubin.json("toolkits")["limits"]
    assert [limits["file_bytes"], limits["header_bytes"]] == list(sizes.values())


@pytest.mark.parametrize(
    "duration", ["43200", "43200000ms", "43200s", "720m", "720min", "12h", "12 H", "0.5d"]
)
def test_durations_keep_their_meaning(user_cubin, tmp_path, duration):
    cache = shutil.copytree(SAMPLES / "cache_v1", tmp_path / "cache")
    for hours, left in ((11.9, 1), (12.1, 0)):
        for path in cache.rglob("*"):
            os.utime(path, (time.time() - hours * 3600,) * 2)
        user_cubin("cache", "prune", "--cache-dir", cache, "--unused-for", duration)
        listed = user_cubin("cache", "list", "--cache-dir", cache, "--json").json
        assert len(listed["entries"]) == left
