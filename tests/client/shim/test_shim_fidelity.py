"""A program cannot tell the shim from its own NVRTC."""

import importlib.util
import os
import shutil
import subprocess
import sys

import pytest

from support import shim
from support.cli import Cubin


def build_transcript(folder, toolkit, *flags):
    (folder / "include").mkdir()
    (folder / "include/on_disk.h").write_text("#define TWO 2\n#ifdef BROKEN\nbroken;\n#endif\n")
    lib = toolkit.library.parent
    link = [f"-I{lib.parent}/include", toolkit.library, f"-Wl,--disable-new-dtags,-rpath,{lib}"]
    return shim.build_c(folder / "transcript", "nvrtc_transcript.c", *link, *flags)


def test_a_c_program_gets_equal_code_logs_names_and_errors(cubin, toolkit, tmp_path):
    command = [build_transcript(tmp_path, toolkit)]
    plain = shim.run_plain(cubin, command)
    for code in ("SUCCESS", "ERROR_COMPILATION", "ERROR_INVALID_OPTION", "ERROR_CANCELLED"):
        assert f"compiled: NVRTC_{code}" in plain

    cold = shim.run(cubin, command)
    warm = shim.run(cubin, command, env={"CUBIND_REQUIRED": "1"})
    assert cold.stdout == plain
    assert warm.stdout == plain
    assert cold.warnings == warm.warnings == []
    # Those left to NVRTC are the ptxas error and the three wrong options.
    assert (warm.report["compiled"], warm.report["in_process"]) == (0, 4)


def test_a_module_linked_with_cuda_12_gets_the_code_of_its_own_nvrtc(
    start_daemon, extra_toolkit, tmp_path
):
    cubin = Cubin(start_daemon().env, tmp_path)
    module = build_transcript(tmp_path, extra_toolkit("12.9"), "-shared", "-fPIC", "-fno-plt")
    command = [sys.executable, "-c", f"import ctypes; ctypes.CDLL({str(module)!r}).main()"]
    served = shim.run(cubin, command)
    assert "version 12.9" in served.stdout
    assert served.stdout == shim.run_plain(cubin, command)
    assert served.report["compiled"] + served.report["failed"] >= 9
    assert served.warnings == []


def test_cuda_bindings_gets_equal_results_from_the_same_library(cubin, toolkit):
    if not importlib.util.find_spec("cuda") or not importlib.util.find_spec("cuda.bindings"):
        pytest.skip("needs cuda-bindings, which scripts/test installs")
    command = [sys.executable, shim.PROGRAMS / "bindings_transcript.py"]
    env = {"LD_LIBRARY_PATH": str(toolkit.library.parent)}
    served = shim.run(cubin, command, env=env)
    assert served.stdout == shim.run_plain(cubin, command, env)
    assert "_Z2goIfEvPT_" in served.stdout
    assert (served.counts, served.report["failed"]) == ((0, 2, 1), 1)


def test_two_nvrtcs_of_one_major_version_in_one_process_stay_apart(
    start_daemon, toolkit, extra_toolkit, kernel, tmp_path
):
    cubin, newer = Cubin(start_daemon().env, tmp_path), extra_toolkit("13.5")
    command = shim.script(f"""
        print(build({kernel()!r}))
        nvrtc = Nvrtc({str(newer.library)!r}, {str(newer.builtins)!r})
        print(build({kernel()!r}))
    """)
    served = shim.run(cubin, command)
    first, second = served.stdout.splitlines()
    assert f"release {toolkit.version}" in first
    assert "release 13.5" in second
    assert served.stdout == shim.run_plain(cubin, command)
    assert served.counts == (0, 2, 0)


def test_an_edited_header_is_noticed_within_one_process(cubin, kernel):
    source = kernel("VALUE", before='#include "value.h"\n')
    command = shim.script(f"""
        for value in (1111, 2222, 1111):
            with open("value.h", "w") as header:
                header.write(f"#define VALUE {{value}}")
            assert str(value).encode() in build({source!r})["ptx"]
    """)
    assert shim.run(cubin, command).counts == (1, 2, 0)


def test_a_process_that_never_compiles_gains_no_thread_socket_or_dependency(cubin, toolkit):
    command = shim.script("""
        nvrtc._api.nvrtcVersion(ctypes.byref(ctypes.c_int()), ctypes.byref(ctypes.c_int()))
        print(len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd")))
        print(*{line.split("/")[-1].strip() for line in open("/proc/self/maps") if ".so" in line})
    """)
    plain = shim.run_plain(cubin, command).splitlines()
    served = shim.run(cubin, command).stdout.splitlines()
    assert served[0] == plain[0]
    assert set(served[1].split()) - set(plain[1].split()) == {"libcubind-shim.so"}


def test_only_what_the_shim_intercepts_enters_the_hosts_symbol_scope(cubin, kernel, build_dir):
    listed = subprocess.check_output(
        ["nm", "-D", "--defined-only", build_dir / "lib/libcubind-shim.so"], text=True
    )
    names = [line.split()[2] for line in listed.splitlines() if line.split()[1] != "A"]
    assert [name for name in names if not name.startswith(("nvrtc", "cu"))] == ["_exit", "dlsym"]
    hidden = ["nvrtcCompileProgram", "cuModuleLoadData", "nghttp2_version", "SHA256_Init"]
    hidden += ["cubind_shim_handlers", "_ZN6google8protobuf23ShutdownProtobufLibraryEv"]
    command = shim.script(f"""
        build({kernel()!r})
        print([name for name in {hidden!r} if hasattr(ctypes.CDLL(None), name)])
    """)
    served = shim.run(cubin, command)
    assert (served.stdout, served.counts) == ("[]\n", (0, 1, 0))


def test_it_works_beside_pythons_own_grpc(cubin, daemon, kernel):
    pytest.importorskip("grpc")
    command = shim.script(f"""
        import site; site.main()
        import grpc
        stats = grpc.insecure_channel({daemon.address!r}).unary_unary("/cubind.v1.Compiler/Stats")
        assert stats(b"") and build({kernel()!r})["cubin"] and stats(b"")
    """)
    assert shim.run(cubin, command).counts == (0, 1, 0)


def test_it_works_beside_another_protobuf_and_still_reaches_nvrtc_through_itself(
    cubin, kernel, build_dir, tmp_path
):
    """The rescue of PTX compiles again, and that must be a request too."""
    if not (build_dir / "bin/cubind-beside-other-protobuf").exists():
        pytest.skip("sanitizers forbid RTLD_DEEPBIND")
    shim.build_c(tmp_path / "other.so", "other_protobuf.c", "-shared", "-fPIC")
    driver_flags = ["-shared", "-fPIC", "-Wl,-Bsymbolic,-soname,libcuda.so.1"]
    shim.build_c(tmp_path / "libcuda.so.1", "mock_driver.c", *driver_flags)
    command = shim.script(f"""
        ctypes.CDLL("./other.so", ctypes.RTLD_GLOBAL)
        ptx = build({kernel()!r}, "-arch=compute_75", "--no-cache")["ptx"]
        print(ctypes.CDLL("libcuda.so.1").cuModuleLoadData(ctypes.byref(ctypes.c_void_p()), ptx))
    """)
    served = shim.run(cubin, command, env={"LD_LIBRARY_PATH": tmp_path})
    assert (served.stdout, served.counts, served.warnings) == ("0\n", (0, 2, 0), [])


def test_another_preloaded_library_still_finds_the_next_definition(cubin, tmp_path):
    library = shim.build_c(tmp_path / "next.so", "next_getuid.c", "-shared", "-fPIC")
    command = [shutil.which("id"), "-ru"]
    served = shim.run(cubin, command, env={"LD_PRELOAD": library})
    assert int(served.stdout) == os.getuid() + 1


def test_threads_and_forked_children_compile_each_kernel_once(cubin, kernel):
    command = shim.script(f"""
        import threading
        sources = {[kernel(1000 + i) for i in range(3)]!r}
        def build_all():
            return all(str(1000 + i).encode() in build(s)["ptx"] for i, s in enumerate(sources))
        stop, good = threading.Event(), []
        def loop():
            while not good or not stop.is_set():
                good.append(build_all())
        threads = [threading.Thread(target=loop) for _ in range(4)]
        for thread in threads:
            thread.start()
        while not good:
            os.sched_yield()
        for _ in range(20):
            if (child := os.fork()) == 0:
                os._exit(not build_all())
            assert os.waitpid(child, 0)[1] == 0
        stop.set()
        for thread in threads:
            thread.join()
        assert all(good)
    """)
    hits, compiled, in_process = shim.run(cubin, command).counts
    assert (compiled, in_process) == (3, 0)
    assert hits >= 20 * 3
