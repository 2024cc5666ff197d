"""How the shim gets into a container's programs, and what it does when the container ends."""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from support import shim
from support.build import BUILD
from support.daemon import Daemon
from support.fleet import NO_CREDENTIALS
from support.gatekeeper import Gatekeeper, Refusal
from support.processes import new_container, wait_until
from support.users import open_folder

INJECT, SHIM = (str(BUILD / f"lib/libcubind-{name}.so") for name in ("inject", "shim"))
SHOW = """cat /proc/$$/comm; printf "<%s>" "$0" "$@"; echo
echo "${LD_PRELOAD-}"; echo "${LD_AUDIT-none}"
"""


def shown(command, **env):
    done = subprocess.run(command, env=env | {"PATH": "/usr/bin"}, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


@pytest.mark.parametrize("head", [None, "#!/bin/sh", "#!/bin/sh -u", "#!/usr/bin/env sh"])
@pytest.mark.parametrize("own", ["", "libresolv.so.2", SHIM])
def test_a_program_keeps_its_name_its_arguments_and_its_own_preloads(tmp_path, head, own):
    script = tmp_path / "start"
    script.write_text(f"{head}\n{SHOW}\n")
    script.chmod(0o755)
    command = [*([script] if head else ["sh", "-c", SHOW]), "a b", "", script]
    *plain, _, _ = shown(command)
    preloads = ":".join(dict.fromkeys(filter(None, [own, SHIM])))
    assert shown(command, LD_AUDIT=INJECT, LD_PRELOAD=own) == [*plain, preloads, "none"]


def test_a_preloaded_allocator_with_large_thread_locals_still_loads(tmp_path):
    (tmp_path / "big.c").write_text("__thread char big[8192]; char* get(void) { return big; }")
    flags = ("-shared", "-fPIC", "-ftls-model=initial-exec")
    library = shim.build_c(tmp_path / "big.so", tmp_path / "big.c", *flags)
    assert shown(["sh", "-c", SHOW], LD_AUDIT=INJECT, LD_PRELOAD=str(library))[-1] == "none"


# A static init, as `docker run --init` has.
INIT = """#include <sys/wait.h>
#include <unistd.h>
int main(int count, char** words) {
  int status = 0;
  pid_t child = fork();
  if (child == 0) return execvp(words[1], words + 1);
  waitpid(child, &status, 0);
  return status != 0;
}"""
COMPILE = "import os, subprocess; subprocess.run('echo int x\\; >x.c; gcc -c x.c', shell=True)\n"


@pytest.fixture
def slow_cache():
    with Gatekeeper(threading.Event()) as server:
        server.holds = lambda _: time.sleep(0.3)
        yield server


@pytest.fixture
def pod(user_env, slow_cache):
    """Runs a container's command, with a folder that every user can write."""
    with open_folder() as folder:
        (folder / "init.c").write_text(INIT)
        shim.build_c(folder / "init", folder / "init.c", "-static")
        (folder / "work").mkdir()
        (folder / "work").chmod(0o1777)
        env = {name: value for name, value in user_env.items() if name not in NO_CREDENTIALS}
        env |= {"CUBIND_SHARED_CACHE": f"{slow_cache.url}?trusted"}

        def run(*command, start=None):
            return subprocess.run(
                [*(start or new_container()), "env", f"LD_PRELOAD={SHIM}", *command],
                env=env,
                cwd=folder / "work",
                capture_output=True,
                text=True,
                timeout=60,
            )

        run.env = env
        yield run


@pytest.mark.parametrize(
    ("launcher", "ending"),
    [([], ""), ([], "os._exit(0)"), (["sh", "-c", '"$@"; true', "sh"], ""), (["../init"], "")],
)
def test_results_are_in_a_slow_shared_cache_before_the_container_ends(
    pod, slow_cache, kernel, launcher, ending
):
    assert pod(*launcher, *shim.script(f"build({kernel()!r})\n{ending}")).returncode == 0
    assert len(slow_cache.files) == 3


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to become another user")
def test_so_they_are_if_a_script_runs_the_job_as_another_user(pod, slow_cache):
    del pod.env["CUBIND_CACHE_DIR"], pod.env["XDG_RUNTIME_DIR"]
    user = "setpriv --reuid 1234 --regid 1234 --clear-groups"
    done = pod(
        "sh", "-c", f"export CUBIND_STATE_DIR=$PWD; echo 'int x;' >x.c; {user} gcc -c x.c; :"
    )
    assert (done.returncode, done.stderr, len(slow_cache.files)) == (0, "", 3)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to enter namespaces")
def test_in_a_pod_that_shares_pids_the_job_waits_and_a_probe_does_not(pod, slow_cache, kernel):
    pause = subprocess.Popen([*new_container(), "sleep", "60"])
    try:
        children = Path(f"/proc/{pause.pid}/task/{pause.pid}/children")
        wait_until(lambda: children.read_text(), "the first process")
        enter = ["nsenter", "--target", children.read_text().strip(), "--pid", "--mount"]
        pod(*shim.script(f"build({kernel(1)!r})"), start=enter)
        assert len(slow_cache.files) == 3
        slow_cache.holds = lambda _: True
        assert pod(*shim.script(f"build({kernel(2)!r})"), start=enter).returncode == 0
        assert len(slow_cache.files) == 3
        wait_until(lambda: slow_cache.held, "a write that is held up")
    finally:
        pause.kill()
        pause.wait()


def test_the_first_process_alone_waits_and_hears_of_a_failure(pod, slow_cache):
    slow_cache.refuses = lambda request: request.command == "PUT" and Refusal(403)
    child = "print(subprocess.check_output(['true'], stderr=subprocess.STDOUT))"
    done = pod(sys.executable, "-c", COMPILE + child)
    assert (done.returncode, done.stdout) == (0, "b''\n")
    assert done.stderr.count("not every result is in the shared cache") == 1


def test_the_program_does_not_hear_of_the_child_that_waits(pod, tmp_path):
    (tmp_path / "a.c").write_text(
        "#include <signal.h>\n#include <unistd.h>\n"
        "int main() { return signal(SIGCHLD, _exit) == SIG_ERR; }"
    )
    assert pod(shim.build_c(tmp_path / "a", tmp_path / "a.c")).returncode == 0


def test_a_first_process_that_waits_for_all_its_children_is_not_held_by_the_daemon(pod, slow_cache):
    done = pod(sys.executable, "-c", COMPILE + "while True: os.wait()")
    assert "ChildProcessError" in done.stderr
    assert len(slow_cache.files) == 3


def test_flush_fails_if_results_are_not_written(kernel):
    with (
        Gatekeeper(threading.Event()) as server,
        Daemon("--shared-cache", server.url, env=NO_CREDENTIALS) as daemon,
    ):
        server.gate.set()
        daemon.compile(kernel(1))
        assert daemon.cubin("flush").stdout == ""
        assert daemon.cubin.json("flush") == {"flushed": True}
        server.refuses = lambda request: request.command == "PUT" and Refusal(403)
        daemon.compile(kernel(2))
        assert "403" in daemon.cubin("flush", expect=3).stderr
        daemon.stop()
        daemon.cubin("flush", expect=3)


def test_a_job_is_told_which_compilers_it_used_that_cubind_does_not_reach(cubin, tmp_path):
    (tmp_path / "x.c").write_text("int x;")
    library = shim.build_c(tmp_path / "libnvvm.so.4", tmp_path / "x.c", "-shared")
    script = 'clang --version && clang -c x.c && "$@"'
    opens = [sys.executable, "-c", f"import ctypes; ctypes.CDLL({str(library)!r})"]
    run = shim.run(cubin, ["sh", "-c", script, "sh", *opens])
    assert [note.rpartition(": ")[2] for note in run.report["notes"]] == [
        "NVVM, as Numba uses it",
        "clang",
    ]
    [clang] = [row for row in run.report["uncached"] if row["is_compile"]]
    assert (clang["count"], clang["seconds"] > 0) == (1, True)
    assert "does not reach: clang" in run.stderr
