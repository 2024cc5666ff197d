"""Headers come from the client, and are tracked exactly, absent paths included."""

import os
import shutil
import time
import uuid

import pytest

from support import oracle, sources
from support.cli import finish
from support.edits import edit_keeping_size_and_mtime, is_in_digest_memo, settle
from support.processes import paused, wait_until


class Project:
    """A folder with k.cu, whose every compile is compared with plain NVRTC's."""

    def __init__(self, cubin, folder):
        self.cubin, self.folder = cubin, folder
        self._unseen = f"// {uuid.uuid4().hex}\n"
        self.source(sources.USES_HEADER)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def source(self, text):
        self.write("k.cu", text + self._unseen)

    def define(self, name, value):
        return self.write(name, f"#define VALUE {value}\n")

    def reply(self, *options, expect=0):
        arguments = ["compile", "k.cu", "--arch", "sm_90", "-o", "../out", "--", *options]
        return self.cubin.json(*arguments, cwd=self.folder, expect=expect)

    def compile(self, *options):
        """Where the image came from."""
        cache = self.reply(*options)["cache"]
        expected = oracle.compile_file("k.cu", cwd=self.folder, options=options)
        assert (self.folder / "../out").read_bytes() == expected.image
        return cache


@pytest.fixture
def project(cubin, tmp_path):
    return Project(cubin, tmp_path / "project")


def test_an_edit_that_keeps_size_and_mtime_recompiles_and_undoing_it_hits(project):
    header = project.write("value.h", f"#define VALUE 1 // {uuid.uuid4().hex}\n")
    original = header.read_text()
    settle(header)
    assert [project.compile(), project.compile()] == ["miss", "memory"]
    assert is_in_digest_memo(header, project.cubin.env)
    edit_keeping_size_and_mtime(header, original.replace("VALUE 1", "VALUE 2"))
    assert project.compile() == "miss"
    edit_keeping_size_and_mtime(header, original)
    assert project.compile() == "memory"


def test_a_new_header_that_shadows_the_old_one_recompiles(project):
    options = ["-Ifirst", "-Isecond"]
    for value, name in enumerate(["second/value.h", "first/value.h", "value.h"]):
        project.define(name, value)
        assert project.compile(*options) == "miss"
    (project.folder / "value.h").unlink()
    assert project.compile(*options) == "memory"


def test_a_header_that_shadows_the_toolkits_recompiles(project, kernel):
    project.source(kernel("sizeof(__half)", "#include <cuda_fp16.h>\n"))
    assert project.compile("-Iinclude") == "miss"
    project.write("include/cuda_fp16.h", "using __half = double;\n")
    assert project.compile("-Iinclude") == "miss"


def test_a_file_that_flips_has_include_recompiles(project, kernel):
    test = '#if __has_include("a/maybe.h")\n#define VALUE 1\n#else\n#define VALUE 2\n#endif\n'
    project.source(kernel("VALUE", test))
    assert project.compile() == "miss"
    project.write("a/maybe.h", "")
    assert project.compile() == "miss"


def test_a_remembered_error_ends_when_the_missing_header_appears(project):
    for _ in range(2):
        assert "value.h" in project.reply(expect=1)["log"]
    project.define("value.h", 1)
    assert project.compile() == "miss"


def test_a_file_that_the_compiler_never_asked_for_changes_nothing(project):
    project.define("value.h", 1)
    project.compile()
    project.define("other.h", 2)
    os.utime(project.folder / "value.h", (1, 1))
    assert project.compile() == "memory"


def test_the_same_tree_in_another_folder_hits(project, tmp_path):
    project.write("include/value.h", '#include "../detail/inner.h"\n')
    project.define("detail/inner.h", "sizeof(__FILE__)")
    assert project.compile(f"-I{project.folder}/include") == "miss"
    project.folder = shutil.move(project.folder, tmp_path / "größer, with spaces")
    assert project.compile(f"-I{project.folder}/include") == "memory"


def test_with_line_information_the_folder_and_mtimes_count(project, tmp_path):
    header = project.write("value.h", "#define VALUE f()\n__device__ int f() { return 3; }\n")
    assert [project.compile("-lineinfo"), project.compile("-lineinfo")] == ["miss", "memory"]
    for path in (header, project.folder / "k.cu"):
        os.utime(path, (1000, 1000))
        assert project.compile("-lineinfo") == "miss"
    project.folder = shutil.move(project.folder, tmp_path / "moved")
    assert project.compile("-lineinfo") == "miss"


def test_pragma_once_knows_one_file_by_two_names(project, kernel):
    project.source(kernel("VALUE", '#define VALUE 1\n#include "a.h"\n#include "b.h"\n'))
    text = "#pragma once\n#ifdef ONCE\n#undef VALUE\n#define VALUE 2\n#endif\n#define ONCE\n"
    project.write("a.h", text)
    (project.folder / "b.h").symlink_to("a.h")
    assert project.compile() == "miss"
    (project.folder / "b.h").unlink()
    project.write("b.h", text)
    assert project.compile() == "miss"


@pytest.mark.parametrize("absolute", [False, True])
def test_a_pre_included_file_is_tracked(project, kernel, absolute):
    project.source(kernel("VALUE"))
    for value in (1, 2):
        header = project.define("config/pre.h", value)
        assert (
            project.compile("--pre-include", str(header) if absolute else "config/pre.h") == "miss"
        )


def test_messages_show_the_users_own_paths_and_lines(project, cubin):
    project.write("include/value.h", "\n\n#define VALUE 1\nint a = in_header;\n")
    project.source(sources.USES_HEADER + "int b = in_source;\n")
    # The second answer is remembered, and must still name the second caller's paths.
    for cwd, prefix in ((project.folder, ""), (project.folder.parent, "project/")):
        arguments = [f"{prefix}k.cu", "--arch", "sm_90", "-I", f"{prefix}include"]
        lines = cubin("compile", *arguments, cwd=cwd, expect=1).stderr.splitlines()
        assert f'{prefix}include/value.h(4): error: identifier "in_header" is undefined' in lines
        assert f'{prefix}k.cu(3): error: identifier "in_source" is undefined' in lines
        assert "__cubind" not in "".join(lines)


def test_clients_with_one_source_and_different_headers_each_get_their_own(start_daemon, tmp_path):
    daemon = start_daemon("--workers", 2)
    folders = [tmp_path / name for name in "abcd"]
    for number, folder in enumerate(folders):
        folder.mkdir()
        (folder / "k.cu").write_text(sources.USES_HEADER)
        (folder / "value.h").write_text(f"#define VALUE {number % 2}\n")
    arguments = ["compile", "k.cu", "--arch", "sm_90", "-o", "out"]
    with paused(daemon.worker_pids()):
        clients = [daemon.cubin.start(*arguments, cwd=folder) for folder in folders]
        wait_until(lambda: daemon.stats()["busy_workers"], "a compile to start")
        time.sleep(0.2)  # Nothing shows that a request has joined until it is answered.
    for client, folder in zip(clients, folders):
        finish(client)
        assert (folder / "out").read_bytes() == oracle.compile_file("k.cu", cwd=folder).image
    assert daemon.stats()["compiles"] == 2


def compiles_for_two_clients_at_once(daemon, folders, zones):
    """How often `k.cu` is compiled when the second client asks during the first's compile."""
    before = daemon.stats()["compiles"]
    arguments = ["compile", "k.cu", "--arch", "sm_90", "-o", "out"]
    with paused(daemon.worker_pids()):
        leader = daemon.cubin.start(*arguments, cwd=folders[0], env={"TZ": zones[0]})
        wait_until(lambda: daemon.stats()["busy_workers"], "a compile to start")
        joiner = daemon.cubin.start(*arguments, cwd=folders[1], env={"TZ": zones[1]})
        time.sleep(1)  # Nothing shows that a request has joined until it is answered.
    finish(leader)
    finish(joiner)
    return daemon.stats()["compiles"] - before


@pytest.mark.parametrize("value", ["__TIME__[7]", "__DATE__[5]"])
def test_an_earlier_sources_use_of_the_clock_does_not_part_equal_requests(
    start_daemon, tmp_path, kernel, value
):
    daemon = start_daemon("--workers", 2)
    daemon.compile(kernel(value))
    (tmp_path / "k.cu").write_text(kernel())
    # The two zones never have the same date or time.
    assert compiles_for_two_clients_at_once(daemon, [tmp_path] * 2, ["WEST+12", "EAST-13"]) == 1


def test_a_header_that_is_no_longer_read_does_not_part_equal_requests(
    start_daemon, tmp_path, kernel
):
    daemon = start_daemon("--workers", 2)
    folders = [tmp_path / name for name in "ab"]
    for number, folder in enumerate(folders):
        folder.mkdir()
        (folder / "value.h").write_text(f"#define VALUE {number}\n")
    # None of these sources has an `#include` of a name, so the daemon expects them to read alike.
    for source in (kernel("VALUE", before='#define NAME "value.h"\n#include NAME\n'), kernel()):
        (folders[0] / "k.cu").write_text(source)
        daemon.cubin("compile", "k.cu", "--arch", "sm_90", cwd=folders[0])
    source = kernel()
    for folder in folders:
        (folder / "k.cu").write_text(source)
    assert compiles_for_two_clients_at_once(daemon, folders, ["UTC0"] * 2) == 1


def test_many_headers_take_few_round_trips(project, daemon):
    for number in range(200):
        project.write(f"last/h{number}.h", f"// {uuid.uuid4().hex}\n")
    includes = "".join(f"#include <h{number}.h>\n" for number in range(200))
    project.write("value.h", includes + "#define VALUE 1\n")
    before = daemon.stats()["questions"]
    assert project.compile("-Ifirst", "-Isecond", "-Ilast") == "miss"
    assert daemon.stats()["questions"] - before < 20
