"""A job for the tests and the benchmark. It runs each JSON line of stdin as it comes.

    line_job.py LIBRARY BUILTINS [THREADS]

A line is a call of NVRTC, as for `cubin warm`, or else has `program`, `arguments` and `files`, and
is then run in a new folder that `@TEMP@` stands for. It prints each call's image and time as JSON.
"""

import base64
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from support.nvrtc import Nvrtc
from support.oracle import nvrtc_call


def call_nvrtc(nvrtc: Nvrtc, line: dict[str, Any]) -> bytes:
    fields = [line.get(key) or () for key in ("options", "headers", "name_expressions")]
    result = nvrtc.compile(*nvrtc_call(line["source"], line.get("name"), *fields))
    return b"" if result["status"] else result["cubin"] or result["ltoir"] or result["ptx"]


def call_program(text: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        line = json.loads(text.replace("@TEMP@", folder))
        for name, content in line["files"].items():
            Path(folder, name).write_text(content)
        words = line["arguments"]
        subprocess.run([line["program"], *words], cwd=folder, stdout=sys.stderr, check=True)
        return Path(folder, words[words.index("-o") + 1]).read_bytes()


def main() -> None:
    nvrtc = Nvrtc(sys.argv[1], sys.argv[2])

    def run(text: str) -> str:
        began, line = time.perf_counter(), json.loads(text)
        image = call_program(text) if "program" in line else call_nvrtc(nvrtc, line)
        seconds = time.perf_counter() - began
        return json.dumps({"image": base64.b64encode(image).decode(), "seconds": seconds})

    threads = int(sys.argv[3]) if sys.argv[3:] else 1
    with ThreadPoolExecutor(threads) as pool:
        for result in map(run, sys.stdin) if threads == 1 else pool.map(run, sys.stdin):
            print(result, flush=True)


if __name__ == "__main__":
    main()
