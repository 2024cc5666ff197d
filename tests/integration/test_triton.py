"""Real Triton under `cubin run`. Triton's own listener tells which kernels it compiled."""

import json
import os
import shutil
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from support.build import BUILD, ROOT, program
from support.cli import finish
from support.machine_code import fingerprint
from support.processes import descendants, paused, read_proc, wait_until
from support.tritons import VERSIONS, triton_folder

JOB = ROOT / "tests/programs/triton_job.py"
NEWEST = VERSIONS[-1]


@pytest.fixture
def daemon(start_daemon):
    return start_daemon()


@pytest.fixture
def job_env(tmp_path):
    """`job_env()` has Triton, and a Triton folder that is empty."""

    def make(version=NEWEST, **more):
        folder = tmp_path / f"triton-{uuid.uuid4().hex}"
        return {"PYTHONPATH": str(triton_folder(version)), "TRITON_CACHE_DIR": str(folder), **more}

    return make


def start(daemon, env, *args, flags=()):
    return daemon.cubin.start("run", *flags, "--", sys.executable, JOB, *args, env=env)


def run(daemon, env, *args, flags=()):
    return finish(start(daemon, env, *args, flags=flags))


def column(result, name):
    return [kernel[name] for kernel in result.json]


def machine_code(files):
    (cubin,) = (path for path in files if path.endswith(".cubin"))
    return fingerprint(Path(cubin).read_bytes())


def artifacts(daemon):
    return daemon.stats()["artifacts"]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_second_process_with_an_empty_folder_compiles_nothing(daemon, job_env, version):
    first = run(daemon, job_env(version))
    daemon.restart()
    env = job_env(version)
    second = run(daemon, env)
    plain = subprocess.check_output([sys.executable, JOB], env=daemon.env | job_env(version))

    assert column(first, "compiled") == [True, True]
    assert column(second, "compiled") == [False, False]
    assert column(second, "cubin") == column(first, "cubin")
    for ours, theirs in zip(column(second, "files"), json.loads(plain)):
        assert [Path(path).name for path in ours] == [Path(path).name for path in theirs["files"]]
        assert machine_code(ours) == machine_code(theirs["files"])
        assert all(path.startswith(env["TRITON_CACHE_DIR"]) for path in ours)


def test_triton_alone_can_use_the_folder_that_a_hit_filled(daemon, job_env):
    run(daemon, job_env(), 32)
    env = job_env()
    run(daemon, env, 32)
    plain = subprocess.check_output([sys.executable, JOB, "32"], env=daemon.env | env)
    assert not json.loads(plain)[0]["compiled"]
    assert artifacts(daemon)["hits"] == 1


def test_a_copy_of_triton_and_of_the_script_elsewhere_hits(daemon, job_env, tmp_path):
    run(daemon, job_env(), 32)
    other = tmp_path / "other"
    shutil.copytree(triton_folder(NEWEST), other, copy_function=os.symlink)
    script = shutil.copy(JOB, other)
    env = job_env(PYTHONPATH=str(other))
    result = daemon.cubin("run", "--", sys.executable, script, 32, env=env)
    assert column(result, "compiled") == [False]


@pytest.mark.parametrize("one_folder", [False, True])
def test_four_processes_compile_each_kernel_once(daemon, job_env, one_folder):
    envs = [job_env()] * 4 if one_folder else [job_env() for _ in range(4)]
    results = [finish(rank) for rank in [start(daemon, env, 32, 64, 128) for env in envs]]
    assert [sum(ranks) for ranks in zip(*(column(r, "compiled") for r in results))] == [1, 1, 1]
    assert len({tuple(column(result, "cubin")) for result in results}) == 1


@pytest.mark.parametrize("ending", ["fails", "dies"])
def test_another_rank_takes_over_from_one_that(daemon, job_env, ending):
    first = start(daemon, job_env(), "--fail", 32)
    assert first.stdout.readline() == "compiling\n"
    family = descendants(first.pid)
    try:
        second = start(daemon, job_env(), 32)
        wait_until(
            lambda: any("\0artifact\0" in read_proc(p, "cmdline") for p in descendants(second.pid)),
            "the second rank's fetch",
        )
        with pytest.raises(subprocess.TimeoutExpired):
            second.wait(1)
        if ending == "fails":
            print(file=first.stdin, flush=True)
            assert first.stdout.readline() == "failed\n"
        else:
            first.kill()
        assert column(finish(second, timeout=60), "compiled") == [True]
        assert ending == "dies" or first.poll() is None
    finally:
        for pid in family:
            if read_proc(pid, "cmdline"):
                os.kill(pid, signal.SIGKILL)
        finish(first, expect=None)
    assert (artifacts(daemon)["waits"], artifacts(daemon)["uploads"]) == (1, 1)


def test_workers_started_as_inductor_starts_them_are_served(daemon, job_env):
    # Inductor starts a Python with the parent's sys.path as its PYTHONPATH, and forks a pool there.
    parent = (
        "import os, subprocess, sys; env = dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path));"
        f"subprocess.run([sys.executable, {str(JOB)!r}, '--in-workers'], env=env, check=True)"
    )
    for compiled in (True, False):
        result = daemon.cubin("run", "--", sys.executable, "-c", parent, env=job_env())
        assert column(result, "compiled") == [compiled] * 2


def test_the_report_counts_kernels_and_fresh_caches_hides_tritons_folder(daemon, job_env, tmp_path):
    env, report = job_env(), tmp_path / "report.json"
    for flags, expected in (((), (2, 0, 2)), (("--fresh-caches",), (2, 2, 0))):
        run(daemon, env, flags=(*flags, "--report", report))
        counts = json.loads(report.read_text())["engines"]["triton"]
        assert (counts["requests"], counts["hits"], counts["compiled"]) == expected


def test_fresh_caches_moves_inductors_folder_and_removes_it(daemon):
    script = 'test -d "$TORCHINDUCTOR_CACHE_DIR" && echo "$TORCHINDUCTOR_CACHE_DIR"'
    env = {"TORCHINDUCTOR_CACHE_DIR": str(daemon.folder)}
    folder = daemon.cubin("run", "--fresh-caches", "--", "sh", "-c", script, env=env).stdout.strip()
    assert folder
    assert not Path(folder).exists()


@pytest.mark.parametrize("version", VERSIONS)
def test_after_a_switch_of_ptxas_a_kernel_is_stored_under_the_new_one(
    daemon, job_env, tmp_path, version
):
    bundled, other = triton_folder(version) / "triton/backends/nvidia/bin/ptxas", tmp_path / "other"
    other.write_text(f'#!/bin/sh\n[ "$1" != --version ] || echo other\nexec {bundled} "$@"\n')
    other.chmod(0o755)
    job = ("--arch", 80, 32)
    run(daemon, job_env(version), *job, "--switch-ptxas", other)
    with_other = run(daemon, job_env(version, TRITON_PTXAS_PATH=str(other)), *job)
    assert column(with_other, "compiled") == [False]
    assert column(run(daemon, job_env(version), *job), "compiled") == [True]


def test_a_kernel_with_only_its_binary_does_not_answer_for_a_whole_one(daemon, job_env):
    run(daemon, job_env(TRITON_STORE_BINARY_ONLY="1"), 32)
    assert column(run(daemon, job_env(), 32), "compiled") == [True]
    assert artifacts(daemon)["uploads"] == 2


@pytest.mark.parametrize(
    "setting",
    [
        {"TRITON_CACHE_MANAGER": "triton.runtime.cache:FileCacheManager"},
        {"TRITON_ALWAYS_COMPILE": "1"},
        {"TRITON_KERNEL_OVERRIDE": "1"},
    ],
    ids=lambda setting: next(iter(setting)),
)
def test_the_users_own_manager_or_setting_is_left_alone(daemon, job_env, setting):
    assert column(run(daemon, job_env(**setting), 32), "compiled") == [True]
    assert not any(artifacts(daemon).values())


def test_with_no_daemon_tritons_own_folder_serves(daemon, job_env):
    daemon.stop()
    env = job_env()
    first, second = run(daemon, env), run(daemon, env)
    assert (column(first, "compiled"), column(second, "compiled")) == ([True] * 2, [False] * 2)
    assert first.stderr.count("Triton's own folder only") == 1
    assert str(daemon.socket) in first.stderr


def test_a_frozen_daemon_does_not_stop_the_job(daemon, job_env):
    with paused([daemon.pid]):
        env = daemon.env | job_env(CUBIND_SILENCE_SECONDS="0.2")
        env["PYTHONPATH"] += f":{BUILD}/lib/cubind/triton-hook"
        done = subprocess.run([sys.executable, JOB, "32"], env=env, capture_output=True, check=True)
    assert json.loads(done.stdout)[0]["compiled"]
    assert b"Triton's own folder only" in done.stderr


def test_with_uploads_refused_the_job_compiles_and_says_why(start_daemon, job_env):
    result = run(start_daemon("--no-uploads"), job_env())
    assert column(result, "compiled") == [True, True]
    assert result.stderr.count("--no-uploads") == 1


@pytest.mark.parametrize("how", ["isolated", "another path"])
def test_a_python_that_cannot_import_the_hook_still_runs(daemon, job_env, how):
    folder = triton_folder(NEWEST)
    start_job = f"import runpy, sys; sys.path[:0] = [{str(folder)!r}]; "
    start_job += f"runpy.run_path({str(JOB)!r}, run_name='__main__')"
    command = {
        "isolated": [sys.executable, "-I", "-c", start_job],
        "another path": ["env", f"PYTHONPATH={folder}", sys.executable, JOB],
    }[how]
    assert column(daemon.cubin("run", "--", *command, 32, env=job_env()), "compiled") == [True]


def test_the_users_sitecustomize_runs_once_also_under_two_cubin_runs(daemon, job_env, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; print('mine', file=sys.stderr)")
    env = job_env(PYTHONPATH=f"{tmp_path}:{triton_folder(NEWEST)}")
    inner = [program("cubin"), "run", "--", sys.executable, JOB, 32]
    result = daemon.cubin("run", "--", *inner, env=env)
    assert result.stderr.splitlines().count("mine") == 1
    assert (artifacts(daemon)["misses"], artifacts(daemon)["uploads"]) == (1, 1)


def test_a_stored_kernel_without_its_binary_is_compiled_again(start_daemon, job_env):
    metadata = Path(
        next(
            p for p in column(run(start_daemon(), job_env(), 32), "files")[0] if p.endswith(".json")
        )
    )
    daemon = start_daemon()
    key = json.loads(metadata.read_text())["hash"]
    daemon.cubin("artifact", "triton", key, metadata.with_suffix(""), input="json ptx\n")
    result = run(daemon, job_env(), 32)
    assert column(result, "compiled") == [True]
    assert "lacks its metadata or its binary" in result.stderr
