"""How the shim gets into a container's programs, and what it does when the container ends."""

import subprocess
import sys
import threading
import time

import pytest

from support import shim
from support.build import BUILD
from support.daemon import Daemon
from support.fleet import NO_CREDENTIALS
from support.gatekeeper import Gatekeeper, Refusal
from support.processes import new_container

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


@pytest.mark.parametrize(
    ("launcher", "ending"), [([], ""), ([], "os._exit(0)"), (["sh", "-c", '"$@"; true', "sh"], "")]
)
def test_results_are_in_a_slow_shared_cache_before_the_container_ends(
    user_env, kernel, launcher, ending
):
    with Gatekeeper(threading.Event()) as server:
        server.holds = lambda _: time.sleep(0.3)
        env = {name: value for name, value in user_env.items() if name not in NO_CREDENTIALS}
        job = [
            "env",
            f"LD_PRELOAD={SHIM}",
            *launcher,
            *shim.script(f"build({kernel()!r})\n{ending}"),
        ]
        subprocess.run(
            [*new_container(), *job], env=env | {"CUBIND_SHARED_CACHE": server.url}, check=True
        )
        assert len(server.files) == 3


def test_flush_fails_if_results_are_not_written(kernel):
    with (
        Gatekeeper(threading.Event()) as server,
        Daemon("--shared-cache", server.url, env=NO_CREDENTIALS) as daemon,
    ):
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
