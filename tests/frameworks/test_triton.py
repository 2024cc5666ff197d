"""Real Triton under `cubin run`. Triton's own listener tells which kernels it compiled."""

import functools
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import rpc
from support.cli import finish
from support.machine_code import fingerprint
from support.processes import descendants, paused, read_proc, wait_until
from support.tritons import JOB, NEWEST, VERSIONS, column, job_with, triton_env, triton_folder


@pytest.fixture
def daemon(start_daemon):
    return start_daemon()


@pytest.fixture
def job_env(tmp_path):
    """`job_env()` has Triton, and a Triton folder that is empty."""
    return functools.partial(triton_env, tmp_path)


def start(daemon, env, *args, flags=()):
    return daemon.cubin.start("run", *flags, "--", sys.executable, JOB, *args, env=env)


def run(daemon, env, *args, flags=()):
    return finish(start(daemon, env, *args, flags=flags))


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


def test_a_kernels_folder_has_only_files_that_pytorch_can_export(daemon, job_env):
    # torch.compiler.precompile raises an error for any other.
    for _ in ("compiled", "hit"):
        (files,) = column(run(daemon, job_env(), 32), "files")
        extra = set(Path(files[0]).parent.iterdir()) - set(map(Path, files))
        assert {path.name for path in extra} == {"__grp__twice.json", "lock"}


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


def has_core(pids):
    return any("libcubind-core" in read_proc(pid, "maps") for pid in pids)


@pytest.mark.parametrize("ending", ["fails", "dies"])
def test_another_rank_takes_over_from_one_that(daemon, job_env, ending):
    first = start(daemon, job_env(), "--fail", 32)
    assert first.stdout.readline() == "compiling\n"
    family = descendants(first.pid)
    try:
        second = start(daemon, job_env(), 32)
        wait_until(lambda: has_core(descendants(second.pid)), "the second rank's fetch")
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
        f"subprocess.check_call([sys.executable, {str(JOB)!r}, '--in-workers=fork'], env=env)"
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


def test_doctor_and_the_report_name_a_frameworks_folder(daemon):
    env, named = {"TRITON_CACHE_DIR": "/kernels"}, "TRITON_CACHE_DIR=/kernels"
    assert named in daemon.cubin("doctor", env=env, expect=None).stdout
    assert named in daemon.cubin("run", "--", "true", env=env).stderr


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


def test_the_users_own_manager_is_left_alone(daemon, job_env):
    setting = {"TRITON_CACHE_MANAGER": "triton.runtime.cache:FileCacheManager"}
    assert column(run(daemon, job_env(**setting), 32), "compiled") == [True]
    assert not any(artifacts(daemon).values())


def test_an_adapter_that_is_turned_off_is_counted_and_stores_nothing(daemon, job_env, tmp_path):
    env, report = job_env(CUBIND_DISABLE="other, Triton"), tmp_path / "report.json"
    assert column(run(daemon, env, 32, flags=("--report", report)), "compiled") == [True]
    assert "CUBIND_DISABLE names this adapter" in report.read_text()
    assert not any(artifacts(daemon).values())


def test_with_no_daemon_tritons_own_folder_serves(daemon, job_env):
    daemon.stop()
    env = job_env()
    first, second = run(daemon, env), run(daemon, env)
    assert (column(first, "compiled"), column(second, "compiled")) == ([True] * 2, [False] * 2)
    assert first.stderr.count("without the cache: triton") == 1
    assert str(daemon.socket) in first.stderr


def test_a_frozen_daemon_does_not_stop_the_job(daemon, job_env):
    with paused([daemon.pid]):
        result = run(daemon, job_env(CUBIND_SILENCE_SECONDS="0.2"), 32)
    assert column(result, "compiled") == [True]
    assert "without the cache: triton" in result.stderr


def test_with_uploads_refused_the_job_compiles_and_says_why(start_daemon, job_env):
    result = run(start_daemon("--no-uploads"), job_env())
    assert column(result, "compiled") == [True, True]
    assert result.stderr.count("--no-uploads") == 1


def test_a_stored_kernel_without_its_binary_is_compiled_again(start_daemon, job_env):
    metadata = Path(
        next(
            p for p in column(run(start_daemon(), job_env(), 32), "files")[0] if p.endswith(".json")
        )
    )
    daemon = start_daemon()
    (key,) = json.loads(metadata.with_name("lock").read_text())
    upload = {
        "key": {"kind": "triton", "name": metadata.stem, "hash": key, "code": "CODE_DEVICE"},
        "files": [{"suffix": "json", "data": metadata.read_bytes()}],
    }
    list(daemon.stub.ArtifactStream(iter([rpc.messages().ArtifactRequest(upload=upload)])))
    result = run(daemon, job_env(), 32)
    assert column(result, "compiled") == [True]
    assert "lacks its metadata or its binary" in result.stderr


def run_code(daemon, env, code):
    return daemon.cubin("run", "--", *job_with(code), env=env)


def test_an_emptied_or_cut_file_is_replaced_from_the_daemon(daemon, job_env):
    code = """
from pathlib import Path
first = compile_kernel(32)
results = []
for path in sorted(Path(first["files"][0]).parent.iterdir()):
    for share in (0, 0.5):
        whole = path.read_bytes()
        path.write_bytes(whole[: int(share * len(whole))])
        results.append(compile_kernel(32))
        assert path.name.startswith(("__grp__", "lock")) or path.read_bytes() == whole
        path.write_bytes(whole)
print(json.dumps([first, *results]))
"""
    result = run_code(daemon, job_env(), code)
    first, *others = column(result, "compiled")
    assert first and len(others) >= 14 and not any(others)
    assert len(set(column(result, "cubin"))) == 1


def test_a_cubin_that_ptxas_cut_is_neither_kept_nor_uploaded(daemon, job_env, tmp_path):
    real, cutter = triton_folder(NEWEST) / "triton/backends/nvidia/bin/ptxas", tmp_path / "cutter"
    cut = f'for last; do :; done; [ -e "$last" ] && rm {tmp_path}/full && truncate -s -8 "$last"'
    cutter.write_text(f'#!/bin/sh\n{real} "$@"\n{cut}\nexit 0\n')
    cutter.chmod(0o755)
    (tmp_path / "full").touch()
    result = run(daemon, job_env(TRITON_PTXAS_PATH=str(cutter)), "--arch", 80, 32, 32, 32)
    assert column(result, "compiled") == [True, True, False]
    cut, whole, kept = column(result, "cubin")
    assert cut != whole == kept
    assert artifacts(daemon)["uploads"] == 1


@pytest.mark.parametrize("broken", ["client.Request.fetch", "os.listdir"])
def test_an_exception_in_the_hook_leaves_the_compile_to_triton(daemon, job_env, broken):
    code = f"""
from cubind_frameworks import client
triton.runtime.cache.triton_key()
def refuse(*_, **__): raise RuntimeError("not in this test suite")
{broken} = refuse
print(json.dumps([compile_kernel(32), compile_kernel(32)]))
"""
    result = run_code(daemon, job_env(), code)
    assert column(result, "compiled") == [True, False]
    assert result.stderr.count("not in this test suite") == 1


def test_a_hit_starts_no_process(daemon, job_env):
    code = """
compile_kernel(32)
def forbid(event, _):
    if event in ("subprocess.Popen", "os.fork", "os.posix_spawn"): os._exit(9)
sys.addaudithook(forbid)
print(json.dumps([compile_kernel(64)]))
"""
    run(daemon, job_env())
    assert column(run_code(daemon, job_env(), code), "compiled") == [False]


def test_a_read_only_folder_that_serves_triton_alone_does_not_fail_the_job(daemon, job_env):
    env = job_env()
    subprocess.run([sys.executable, JOB, "32"], env=daemon.env | env, check=True)
    unshare = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"]).returncode != 0:
        pytest.skip("needs mount namespaces")
    script = 'mount --bind -o ro "$TRITON_CACHE_DIR" "$TRITON_CACHE_DIR" && exec "$@"'
    command = [*unshare, "sh", "-c", script, "sh", sys.executable, JOB, 32, 32]
    for compiled in (True, False):
        result = daemon.cubin("run", "--", *command, env=env)
        assert column(result, "compiled") == [compiled, False]
        assert not any(Path(path).exists() for path in column(result, "files")[0])
