"""kernels/do_while.cu in a graph's while node, from a header that cubind_embed() made."""

from pathlib import Path

import pytest

from support.daemon import Daemon
from support.images import run


def collatz_steps(value):
    value = value // 2 if value % 2 == 0 else 3 * value + 1
    steps = 1
    while value != 1:
        value = value // 2 if value % 2 == 0 else 3 * value + 1
        steps += 1
    return steps


@pytest.fixture(scope="module")
def built(build_dir, tmp_path_factory):
    """The project's build folder. The daemon that made the header has ended."""
    folder = tmp_path_factory.mktemp("while_loop")
    project = Path(__file__).parent / "while_loop"
    run("cmake", "-S", project, "-B", folder, f"-DCUBIND_BUILD_DIR={build_dir}")
    with Daemon() as daemon:
        run("cmake", "--build", folder, env=daemon.env)
    return folder


def test_loop_is_linked_and_embedded_for_three_archs(built, cubin):
    [header] = built.glob("cubind_embed/*/include/do_while.h")
    report = cubin.json("inspect", header)
    assert report["targets"] == ["sm_90", "sm_100", "sm_120"]
    assert "set_condition" in [kernel["name"] for kernel in report["kernels"]]


@pytest.mark.gpu
def test_loop_runs_from_the_header_with_no_toolkit_and_no_daemon(gpu, built):
    if gpu.compute_capability // 10 not in (9, 10, 12):
        pytest.skip("the header has no code for this GPU")
    # From 1, only a do-while loop takes any step. From 2, it must stop after the first.
    starts = [27, 1, 2, 837799]
    output = run(built / "while-loop", *starts)
    assert output.splitlines()[:4] == [f"{n} takes {collatz_steps(n)} steps" for n in starts]
    assert "/libcuda.so" in output
    for library in ("libnvrtc", "libnvJitLink", "libcudart", "libcubind-core"):
        assert library not in output
