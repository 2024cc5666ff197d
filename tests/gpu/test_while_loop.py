"""kernels/do_while.cu in a graph's while node, from a header that cubind_embed() made."""

from pathlib import Path

import pytest

from support.images import run

pytestmark = pytest.mark.gpu


def collatz_steps(value):
    value = value // 2 if value % 2 == 0 else 3 * value + 1
    steps = 1
    while value != 1:
        value = value // 2 if value % 2 == 0 else 3 * value + 1
        steps += 1
    return steps


def test_loop_runs_from_the_header_with_no_toolkit_and_no_daemon(
    gpu, start_daemon, build_dir, tmp_path
):
    if gpu.compute_capability // 10 not in (9, 10, 12):
        pytest.skip("the header has no code for this GPU")
    daemon = start_daemon()
    project = Path(__file__).parent / "while_loop"
    run("cmake", "-S", project, "-B", tmp_path, f"-DCUBIND_BUILD_DIR={build_dir}")
    run("cmake", "--build", tmp_path, env=daemon.env)
    [header] = tmp_path.glob("cubind_embed/*/include/do_while.h")
    assert daemon.cubin.json("inspect", header)["targets"] == ["sm_90", "sm_100", "sm_120"]
    daemon.stop()

    # From 1, only a do-while loop takes any step. From 2, it must stop after the first.
    starts = [27, 1, 2, 837799]
    output = run(tmp_path / "while-loop", *starts, env=daemon.env)
    assert output.splitlines()[:4] == [f"{n} takes {collatz_steps(n)} steps" for n in starts]
    assert "/libcuda.so" in output
    for library in ("libnvrtc", "libnvJitLink", "libcudart"):
        assert library not in output
