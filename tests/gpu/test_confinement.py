"""The sandbox, on the kernel of a machine that has a GPU and its driver."""

import pytest

from support import oracle, sandbox
from support.processes import read_proc

pytestmark = pytest.mark.gpu


def test_this_kernel_confines_a_worker():
    trial = sandbox.trial("compiler")
    assert trial.worked == sandbox.NEEDED_BY_WORKERS | trial.left_open_by_kernel
    if trial.landlock_version == 0:
        pytest.skip("seccomp holds, but this kernel has no Landlock")


def test_a_confined_worker_compiles_without_the_driver(start_daemon, kernel):
    daemon, source = start_daemon("--workers", 1), kernel()
    (daemon.folder / "k.cu").write_text(source)
    daemon.cubin("compile", "k.cu", "--arch", "sm_90", "-o", "k.cubin")
    expected = oracle.compile_file("k.cu", cwd=daemon.folder, arch="sm_90").image
    assert (daemon.folder / "k.cubin").read_bytes() == expected
    worker = daemon.worker_pids()[0]
    assert "Seccomp:\t2" in read_proc(worker, "status")
    assert "libcuda.so" not in read_proc(worker, "maps")
