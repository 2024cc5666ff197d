"""Jobs of the frameworks whose wheels scripts/setup installs for the tests."""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from support.build import BUILD, ROOT
from support.cli import finish
from support.daemon import Daemon

PROGRAMS = ROOT / "tests/programs"
CACHE_VARIABLES = (
    "CUTE_DSL_CACHE_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
    "VLLM_CACHE_ROOT",
    "WARP_CACHE_PATH",
)


@dataclass(frozen=True)
class Run:
    """What a job printed for each case, and what cubind said about it."""

    rows: dict[str, Any]
    stderr: str
    report: Any

    def result(self, case: str) -> Any:
        return self.rows[case]["result"]

    def compiled(self, case: str) -> bool:
        return bool(self.rows[case]["compiles"])

    @property
    def reasons(self) -> str:
        return json.dumps(self.report["uncached"])


class Node:
    """A folder with a copy of a framework's job, which runs there with empty caches of its own."""

    def __init__(
        self, framework: str, folder: Path, files: Mapping[str, str] | None = None, wheels: str = ""
    ):
        """`wheels` names the folder of packages, if `framework` does not."""
        site = BUILD / "test-toolkits" / (wheels or framework)
        if not site.is_dir():
            pytest.skip(f"needs {site.name}, which scripts/test installs")
        self.folder = folder
        self._script = shutil.copy(PROGRAMS / f"{framework}_job.py", folder)
        for name, text in (files or {}).items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)
        self._env = {
            "PYTHONPATH": f"{PROGRAMS}:{site}/nvidia_cutlass_dsl/dsl_packages:{site}",
            # Only what the jobs import is compiled, and only once.
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTHONPYCACHEPREFIX": str(BUILD / "test-bytecode"),
            "CUTE_DSL_ARCH": "sm_90a",
            "JAX_NUM_CPU_DEVICES": "2",
            "JAX_PLATFORMS": "cpu",
        }

    def start(
        self, daemon: Daemon, *cases: str, before: str = "", cubind: bool = True, **more: str
    ) -> "tuple[subprocess.Popen[str], Path]":
        """`before` is code that runs ahead of the job."""
        caches = Path(tempfile.mkdtemp(dir=self.folder))
        env = self._env | {name: str(caches / name) for name in CACHE_VARIABLES} | more
        run = f"import runpy; runpy.run_path({self._script!r}, run_name='__main__')"
        python = [sys.executable, *(["-c", f"{before}\n{run}"] if before else [self._script])]
        command = [*([] if cubind else ["env", "-u", "LD_PRELOAD"]), *python, *cases]
        flags = ("--report", caches / "report.json")
        process = daemon.cubin.start("run", *flags, "--", *command, env=env, cwd=self.folder)
        return process, caches / "report.json"

    def run(self, daemon: Daemon, *cases: str, **how: Any) -> Run:
        return wait_for(*self.start(daemon, *cases, **how))


def wait_for(process: "subprocess.Popen[str]", report: Path) -> Run:
    done = finish(process, timeout=280)
    rows = json.loads(done.stdout.splitlines()[-1])
    return Run(rows, done.stderr, json.loads(report.read_text()))


def version_is(module: str, name: str, version: str) -> str:
    """Code that gives a module another version, once it has been imported."""
    return f"""
import sys
def change(event, _):
    if event == "import" and hasattr(sys.modules.get({module!r}), {name!r}):
        setattr(sys.modules[{module!r}], {name!r}, {version!r})
sys.addaudithook(change)
"""
