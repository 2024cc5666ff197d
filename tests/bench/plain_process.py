"""One long-lived process of plain NVRTC. It compiles each JSON line of stdin as it comes."""

import json
import sys
import time

from support.nvrtc import Nvrtc
from support.oracle import nvrtc_call
from support.toolkits import default_toolkit


def main() -> None:
    toolkit = default_toolkit()
    nvrtc = Nvrtc(str(toolkit.library), str(toolkit.builtins))
    added = sys.argv[1:] + (["--no-cache"] if toolkit.at_least(12, 9) else [])
    print("ready", flush=True)
    for line in map(json.loads, sys.stdin):
        call = nvrtc_call(
            line["source"],
            line.get("name"),
            [*(line.get("options") or ()), *added],
            line.get("headers"),
            line.get("name_expressions") or (),
        )
        wall, cpu = time.perf_counter(), time.process_time()
        status = nvrtc.compile(*call)["status"]
        print(time.perf_counter() - wall, time.process_time() - cpu, status, flush=True)


if __name__ == "__main__":
    main()
