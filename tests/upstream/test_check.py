"""scripts/upstream fails for each way in which a framework can go uncached."""

import re
import sys
from pathlib import Path

import pytest

from support.build import ROOT
from support.nvcc import nvcc_of
from upstream.check import Job, JobError, all_jobs, check

PTX = ".version 8.0\\n.target sm_90\\n.address_size 64\\n.entry k%s() { ret; }"


def job_that_assembles(folder, name="''", options=()):
    command = [str(nvcc_of().with_name("ptxas")), "-arch=sm_90", "k.ptx", *options]
    script = folder / "toy_job.py"
    script.write_text(f"""import os, subprocess
open("k.ptx", "w").write("{PTX}" % {name})
subprocess.run([{command[0]!r}, "--version"], check=True)
subprocess.run({command}, check=True)""")
    return Job(script, [], ["ptxas"], quick=True)


def test_a_job_that_hits_passes(tmp_path):
    assert check(job_that_assembles(tmp_path), Path(sys.executable)) == "1 compiled, then 1 hits"


@pytest.mark.parametrize(
    ("how", "fault"),
    [
        ({"name": "os.urandom(8).hex()"}, "repeated a compile by ptxas"),
        ({"options": ["-o", "-"]}, "first run had uncached calls of ptxas"),
        ({"options": ["--version"]}, "first run's report has 0 compiled for ptxas"),
        ({"name": "str(1 / 0)"}, "ZeroDivisionError"),
    ],
)
def test_a_job_that_does_not_fails(tmp_path, how, fault):
    with pytest.raises(JobError, match=fault):
        check(job_that_assembles(tmp_path, **how), Path(sys.executable))


def test_the_manual_names_the_version_of_each_job():
    manual = (ROOT / "docs/compatibility.md").read_text()
    for job in all_jobs():
        name, version = re.sub(r"\[.*\]", "", job.pinned[0].partition(";")[0]).split("==")
        assert f"`{name}` {version}" in manual
