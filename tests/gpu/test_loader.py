"""Images on a real GPU. The launches are in cubind-gpu-tests, whose tests this runs one by one."""

import re
from pathlib import Path

import pytest

from support import oracle
from support.build import ROOT, program
from support.cli import finish
from support.images import nvidia_program, run
from support.processes import read_proc
from support.toolkits import extra_toolkits

pytestmark = pytest.mark.gpu


NATIVE_TESTS = [
    f"{suite}.{name}"
    for source in sorted(Path(__file__).parent.glob("*_test.cc"))
    for suite, name in re.findall(r"^TEST_F\((Kernels|Loading), (\w+)", source.read_text(), re.M)
]


def run_native(name, env, prefix=()):
    output = run(*prefix, program("cubind-gpu-tests"), f"--gtest_filter={name}", cwd=ROOT, env=env)
    print(output)
    if "[  SKIPPED ]" in output:
        pytest.skip(output.partition("Skipped\n")[2].partition("\n")[0])
    assert "[  PASSED  ] 1 test." in output
    return output


@pytest.mark.parametrize("name", NATIVE_TESTS)
def test_on_the_gpu(daemon, name):
    run_native(name, daemon.env)


@pytest.mark.parametrize("tool", ["memcheck", "synccheck"])
def test_folded_grid_is_clean_under_compute_sanitizer(daemon, tool):
    sanitizer = nvidia_program("compute-sanitizer") or pytest.skip("needs compute-sanitizer")
    prefix = [sanitizer, "--tool", tool, "--error-exitcode", "9"]
    output = run_native("Kernels.FoldedGridTransposesATallMatrix", daemon.env, prefix)
    assert "ERROR SUMMARY: 0 errors" in output


def test_the_example_goes_from_source_to_a_checked_launch(daemon):
    output = run(program("cubind-saxpy"), ROOT / "kernels/saxpy.cu", env=daemon.env)
    assert "saxpy is right" in output


def test_nvrtc_newer_than_the_driver_fails_as_ptx_and_works_through_cubind(
    gpu, start_daemon, tmp_path
):
    major, minor = gpu.driver_version // 1000, gpu.driver_version % 1000 // 10
    newer = [
        toolkit
        for toolkit in extra_toolkits().values()
        if toolkit.at_least(major, minor + 1) and not toolkit.at_least(major + 1, 0)
    ] or pytest.skip("needs an NVRTC newer than the driver, of the same major version")
    source = (ROOT / "kernels/saxpy.cu").read_text()
    plain = oracle.plain(source, options=["-arch=compute_75"], toolkit=newer[0])
    (tmp_path / "plain.ptx").write_bytes(plain.image)
    env = start_daemon(toolkits=newer[:1]).env
    env["CUBIND_TEST_PLAIN_PTX"] = str(tmp_path / "plain.ptx")
    run_native("NewerNvrtc.FailsAsPlainPtxAndWorksThroughCubind", env)


# NVRTC and nvJitLink open the driver for their own caches unless stopped, and only if there is one.
def test_no_worker_loads_the_driver_for_a_compile_or_a_link(start_daemon):
    daemon = start_daemon("--workers", 1)
    mapped = set()

    def look():
        for pid in [daemon.pid, *daemon.worker_pids()]:
            mapped.update(re.findall(r"/(lib\w+)\.so", read_proc(pid, "maps")))

    # A worker ends with its link, so it is watched while it works.
    source = ROOT / "kernels/do_while.cu"
    for flags in ([], ["--link", "cudadevrt"], ["--link", "cudadevrt", "--", "-dlto"]):
        command = daemon.cubin.start("compile", source, "--arch", "8.0;9.0", "-o", "k", *flags)
        while command.poll() is None:
            look()
        finish(command)
        look()
    assert {"libnvrtc", "libnvJitLink"} <= mapped
    assert "libcuda" not in mapped
