"""Scripts and dashboards that read a release's JSON, exit codes, logs and metrics keep working."""

import json
import re
import shlex
import subprocess

import pytest

from support import shim
from support.build import program
from support.cli import Cubin
from support.fleet import flush, status_page
from support.nvcc import nvcc_of
from support.processes import mounted

# Scripts compare these fields with fixed words.
ENUMERATIONS = {"cache", "cause", "compression", "format", "kind", "status", "outcome", "tier"}
ENUMERATIONS |= {"artifact", "cat", "engine", "ph"}
JSON_TYPES = {
    dict: ["object"],
    list: ["array"],
    str: ["string"],
    bool: ["boolean"],
    int: ["integer", "number"],
    float: ["number"],
    type(None): ["null"],
}

SOURCE = '#include "value.h"\ntemplate <int N> __global__ void fill(int* x) { *x = N * VALUE; }\n'
LINES = [
    {"source": "#define CUDA_ARCH 800\n__global__ void k() {}", "options": ["-arch=sm_80"]},
    {"source": "nonsense", "options": ["-arch=sm_80"]},
]
FILES = {
    "k.cu": SOURCE,
    "include/value.h": "#define VALUE 7\n",
    "bad.cu": "nonsense\n",
    "run.jsonl": "".join(json.dumps(line) + "\n" for line in LINES),
    "bad.json": '{"version": 1, "kernels": [{"file": "bad.cu", "defines": {"N": [1]}}]}',
}

# They run in this order, each with --json.
KERNEL = "k.cu --arch sm_90 -I include --name-expression 'fill<2>'"
COMMANDS = f"""
    compile {KERNEL} -D A=1 -o k.cubin --depfile k.d --timeout 1m -q -- -O3
    compile {KERNEL} --define-macro A=1 --output again.cubin --cache-only --quiet -- -O3
    compile k.cu --arch sm_90 --include-path include --format ptx
    compile bad.cu --arch sm_90
    compile k.cu --arch sm_35
    compile k.cu --arch sm_90 --cache-only
    compile k.cu --arch sm_90 --driver 11.8
    compile absent.cu --arch sm_90
    compile --no-such-flag
    explain {KERNEL} -DA=1
    explain {KERNEL} -DA=2
    explain --recent -n 1
    warm run.jsonl --arch sm_90 -j 1
    warm bad.json --arch sm_90
    warm run.jsonl --arch sm_86 --check
    warm run.jsonl --arch sm_90 --headers disk
    inspect k.cubin --arch sm_90
    inspect k.cubin --arch sm_80
    export all.bundle
    import all.bundle --cache-dir imported
    cache list
    cache verify
    cache verify --cache-dir damaged
    cache prune --max-size 1GiB
    stats
    stats --address unix:absent
    toolkits --arch sm_90
    toolkits --arch sm_35
    health
    completion bash
    cache clear
    stop --timeout 1m
    stop
"""


def shape_of(value, path=""):
    """One fact for each field, at any depth."""
    yield from (f"{path or '.'} is {name}" for name in JSON_TYPES[type(value)])
    if isinstance(value, dict):
        for name, item in value.items():
            yield from shape_of(item, f"{path}.{name}")
    elif isinstance(value, list):
        for item in value:
            yield from shape_of(item, f"{path}[]")
    elif isinstance(value, str) and path.rpartition(".")[2] in ENUMERATIONS:
        yield f"{path} = {value}"


def test_commands_keep_their_json_fields_and_exit_codes(release, member, tmp_path):
    for name, text in (FILES | {f"damaged/v1/00/{'0' * 64}": "no record"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    cubin = Cubin(member(f"file://{tmp_path}/shared").env, tmp_path)
    facts = []
    for line in map(str.strip, COMMANDS.strip().splitlines()):
        before, dashes, after = line.partition(" -- ")
        result = cubin(*shlex.split(f"{before} --json{dashes}{after}"), expect=None)
        shape = [f"exits with {result.returncode}", *shape_of(result.json)]
        facts += [f"{line.replace(KERNEL, 'KERNEL')}: {fact}" for fact in shape]
    # A machine need not have these two compilers. A test below pins their fields.
    release.check("json", [fact for fact in facts if not re.search(r"\.(nvcc|ptxas)\[", fact)])


def facts_of(name, result):
    """The exit code, and the fields of each line of JSON."""
    shapes = [fact for line in result.stdout.splitlines() for fact in shape_of(json.loads(line))]
    return [f"{name}: {fact}" for fact in (f"exits with {result.returncode}", *shapes)]


@pytest.mark.since("0.2.0")
def test_artifact_keeps_its_outcomes(release, start_daemon, tmp_path):
    (tmp_path / "k.cubin").write_text("code")
    cubin, closed = (start_daemon(*flags).cubin for flags in ((), ("--no-uploads",)))
    command = ("artifact", "triton", "1234", tmp_path / "k")
    results = {
        "turn given up": cubin(*command, expect=None),
        "bad suffix": cubin(*command, input="so\n", expect=None),
        "upload": cubin(*command, input="cubin\n", expect=None),
        "fetch": cubin(*command, expect=None),
        "no uploads": closed(*command, expect=None),
        "no daemon": cubin(*command, "--address", "unix:absent", expect=None),
        "cache list": cubin("cache", "list", "--json"),
    }
    release.check("json_artifact", [fact for item in results.items() for fact in facts_of(*item)])


@pytest.mark.since("0.2.0")
def test_daemons_keeps_its_json_fields(release, user_cubin):
    user_cubin("stats")
    # The command also asks the daemons in these folders, which are not the test's.
    hide = 'for f in /run/user /tmp/cubind-$(id -u); do [ ! -d "$f" ] || mount -t tmpfs no "$f"'
    command = [*mounted(f"{hide} || exit; done"), program("cubin"), "daemons", "--json"]
    result = subprocess.run(command, env=user_cubin.env, capture_output=True, text=True, timeout=60)
    assert len(json.loads(result.stdout)["daemons"]) == 1
    release.check("json_daemons", facts_of("daemons", result))


def test_doctor_keeps_its_json_fields(release, cubin):
    report = cubin.json("doctor", "--arch", "sm_90", "--driver", "13.0", expect=None)
    # Its verdicts depend on the machine.
    release.check("json_doctor", [fact for fact in shape_of(report) if " = " not in fact])


def test_run_keeps_its_report_and_passes_on_the_exit_code(release, cubin, kernel, tmp_path):
    command = shim.script(f"build({kernel()!r}); sys.exit(42)")
    result = cubin("run", "--json", "--report", "report.json", "--", *command, expect=42)
    facts = [*shape_of(json.loads((tmp_path / "report.json").read_text()), "report")]
    facts += shape_of(json.loads(result.stderr.splitlines()[-1]), "stderr")
    release.check("json_run", facts)


def metric_facts(daemon):
    for line in status_page(daemon, "/metrics")[1].splitlines():
        if line.startswith("# TYPE "):
            yield line.removeprefix("# ")
        elif not line.startswith("#"):
            name = re.match(r"\w+", line)[0]
            for label, value in re.findall(r'(\w+)="([^"]*)"', line):
                yield f"{name} {label}" + f"={value}" * (label not in ("cache", "version"))


def test_metrics_and_logs_keep_their_names(release, member, kernel, tmp_path):
    daemon = member(f"file://{tmp_path}", "--metrics", "127.0.0.1:0", "--log-format", "json")
    daemon.compile(kernel())
    flush(daemon)
    facts = [f"{page} answers {status_page(daemon, page)[0]}" for page in ("/healthz", "/readyz")]
    facts += metric_facts(daemon)
    entries = [json.loads(line) for line in daemon.log.splitlines()]
    facts += shape_of(next(entry for entry in entries if "request_id" in entry), "log")
    release.check("monitoring", facts)


@pytest.mark.since("0.2.0")
def test_nvcc_and_ptxas_keep_their_reports_and_metrics(release, start_daemon, kernel, tmp_path):
    nvcc = nvcc_of()
    ptxas = nvcc.with_name("ptxas")
    daemon = start_daemon("--metrics", "127.0.0.1:0")
    cubin = Cubin(daemon.env, tmp_path)
    (tmp_path / "k.cu").write_text(kernel())
    (tmp_path / "bad.ptx").write_text("nonsense\n")
    results = {
        "nvcc": cubin("compile", "--json", "k.cu", "--engine=nvcc", "--arch", "compute_90"),
        "ptxas": cubin("compile", "--json", "k.ptx", "--arch", "sm_90"),
        "bad PTX": cubin("compile", "--json", "bad.ptx", "--arch", "sm_90", expect=None),
    }
    # A compile, a hit, a failure, a call that compiles nothing, and one that is not cached.
    calls = ["k.ptx", "k.ptx", "bad.ptx", "--version", "k.ptx --options-file /dev/null -o -"]
    job = "; ".join(f'"$0" -arch=sm_90 -O2 {arguments} > /dev/null' for arguments in calls)
    cubin("run", "--report", "report", "--trace", "trace", "--", "sh", "-c", f"{job}; :", ptxas)
    absent = {"CUBIND_ADDRESS": "unix:absent", "CUBIND_REQUIRED": "1"}
    results["required"] = cubin("run", "--", ptxas, "k.ptx", env=absent, expect=None)
    results |= {command: cubin(command, "--json") for command in ("stats", "toolkits")}
    facts = [fact for item in results.items() for fact in facts_of(*item)]
    for name in ("report", "trace"):
        facts += shape_of(json.loads((tmp_path / name).read_text()), name)
    uncached = json.loads(results["stats"].stdout)["uncached"]
    facts += [f"stats: .uncached[].reason = {calls['reason']}" for calls in uncached]
    facts += [fact for fact in metric_facts(daemon) if re.search("engine|uncached", fact)]
    release.check("json_engines", facts)
