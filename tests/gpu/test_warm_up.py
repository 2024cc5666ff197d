"""Record on a GPU, warm and ship a cache without the program, and run again with no compiles."""

import importlib.util
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import recordings, shim
from support.cli import Cubin

pytestmark = pytest.mark.gpu

REQUIRED = {"CUBIND_REQUIRED": "1"}


def test_scripts_run_from_another_folder_on_a_shipped_cache_with_no_compiles(
    start_daemon, tmp_path
):
    modules = [name for name in ("cupy", "torch") if importlib.util.find_spec(name)]
    if not modules:
        pytest.skip("needs CuPy or PyTorch")

    def machine(name, **how):
        (tmp_path / name).mkdir()
        daemon = start_daemon(**how)
        return daemon, Cubin(daemon.env, tmp_path / name)

    def run_scripts(cubin, *flags):
        def run(module):
            (cubin.cwd / module).mkdir()
            command = [sys.executable, shim.PROGRAMS / f"{module}_job.py"]
            return shim.run(Cubin(cubin.env, cubin.cwd / module), command, *flags, env=REQUIRED)

        with ThreadPoolExecutor() as pool:
            return list(pool.map(run, modules))

    recorder, cubin = machine("recorder")
    recording = tmp_path / "run.jsonl"
    recorded = run_scripts(cubin, "--record", recording)
    lines = recordings.read(recording)
    assert len(lines) == recorder.stats()["compiles"] >= 8 * len(modules)

    libraries = [toolkit["library"] for toolkit in cubin.json("toolkits")["toolkits"]]
    _, builder = machine("builder", toolkits=libraries)
    report = builder.json("warm", recording)
    print(report, builder.json("export", tmp_path / "app.bundle", "--only", recording))
    assert report["compiled"] + report["expected_failures"] == len(lines)

    server, cubin = machine("server")
    cubin("import", tmp_path / "app.bundle")
    served = run_scripts(cubin, "--fresh-caches")
    print(cubin("explain", "--recent").stdout)
    assert [run.stdout for run in served] == [run.stdout for run in recorded]
    assert all(run.report["hits"] > 0 and run.report["in_process"] == 0 for run in served)
    # A compile that fails is not kept in a cache folder.
    assert server.stats()["compiles"] == report["expected_failures"]
