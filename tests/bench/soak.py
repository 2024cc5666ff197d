"""Sends mixed requests from many clients on loopback, with faults throughout, and checks each.

Exits with 1 on a wrong image, an untyped failure, a hang, or growing memory or descriptors.
"""

import argparse
import contextlib
import multiprocessing
import os
import random
import shutil
import signal
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.report import markdown, mebibytes
from bench.timing import CORES
from support import oracle
from support.build import ROOT
from support.daemon import Daemon
from support.processes import is_alive, memory_bytes
from support.servers import free_port

sys.path.insert(0, str(ROOT / "client/python"))
import cubind

KERNELS, VALUES = 48, 4
LONGEST_SILENCE = 120
# The cache holds most of what is asked for, so that it evicts and compiles throughout.
FLAGS = ["--memory-cache-size", "512KiB", "--cache-size", "2MiB", "--audit-every", "50"]
INJECTED = ["unavailable", "compiler_crashed"]
OUTCOMES = ["image", "compile_error", "invalid_request", "not_cached", "timeout", *INJECTED]
WRONG, UNEXPECTED = "wrong image", "unexpected"
TALLIES = [*OUTCOMES, WRONG, UNEXPECTED]


def source(number: int) -> str:
    value = "VALUE" if number % 3 else "0"
    include = '#include "value.h"\n' if number % 3 else ""
    return f'{include}extern "C" __global__ void go(int* out) {{ out[{number}] = {value}; }}\n'


def set_value(folder: Path, value: int) -> None:
    folder.mkdir(exist_ok=True)
    (folder / "value.h").write_text(f"#define VALUE {value}\n")


def expected_images(folder: Path) -> dict[tuple[int, int], bytes]:
    for value in range(VALUES):
        set_value(folder / f"oracle{value}", value)

    def image(key: tuple[int, int]) -> bytes:
        return oracle.compile(source(key[0]), name="k.cu", cwd=folder / f"oracle{key[1]}").image

    keys = [(number, value) for number in range(KERNELS) for value in range(VALUES)]
    with ThreadPoolExecutor(CORES) as pool:
        return dict(zip(keys, pool.map(image, keys), strict=True))


@dataclass
class Client:
    """One process's work. A killed one is started again, and its tallies go on."""

    address: str
    folder: Path
    images: dict[tuple[int, int], bytes]
    tallies: Any
    requests: int

    def run(self) -> None:
        dice = random.Random(f"{self.folder.name} {sum(self.tallies)}")
        os.environ["CUBIND_CLIENT_CACHE_SIZE"] = dice.choice(["0", "0", "0", "64KiB"])
        client = cubind.Client(self.address, silence_limit=30)
        value = dice.randrange(VALUES)
        set_value(self.folder, value)
        while sum(self.tallies) < self.requests:
            if dice.random() < 0.01:
                value = dice.randrange(VALUES)
                set_value(self.folder, value)
            outcome = self.request(client, dice, value)
            self.tallies[TALLIES.index(outcome)] += 1
            if outcome == "unavailable":
                time.sleep(0.1)

    def request(self, client: cubind.Client, dice: random.Random, value: int) -> str:
        number = min(int(dice.expovariate(6 / KERNELS)), KERNELS - 1)
        text = source(number)
        kinds: list[tuple[str, dict[str, Any]]] = [
            ("image", {}),
            ("compile_error", {"options": ["-Dout="]}),
            ("invalid_request", {"options": ["--no-such-option"]}),
            ("not_cached", {"cache_only": True}),
            ("timeout", {"timeout": 0.005}),
        ]
        allowed, fields = dice.choices(kinds, weights=[90, 3, 3, 3, 1])[0]
        try:
            result = client.compile(text, name=str(self.folder / "k.cu"), arch="sm_90", **fields)
        except cubind.Error as error:
            if error.kind in (allowed, *INJECTED):
                return str(error.kind)
            print(f"{error.kind}: {error}", file=sys.stderr)
            return UNEXPECTED
        right = "options" not in fields and result.image == self.images[number, value]
        return "image" if right else WRONG


class Soak:
    def __init__(self, daemon: Daemon, tcp: str, clients: int, requests: int) -> None:
        self.daemon, self.dice = daemon, random.Random(1)
        images = expected_images(daemon.folder)
        self.clients = [
            Client(
                tcp if number % 4 == 0 else daemon.address,
                daemon.folder / f"client{number}",
                images,
                multiprocessing.RawArray("q", len(TALLIES)),
                -(-requests // clients),
            )
            for number in range(clients)
        ]
        self.processes = [self.start(client) for client in self.clients]
        self.faults: Counter[str] = Counter()
        self.orphans: list[int] = []

    @staticmethod
    def start(client: Client) -> Any:
        process = multiprocessing.get_context("fork").Process(target=client.run, daemon=True)
        process.start()
        return process

    def total(self, tally: str | None = None) -> int:
        return sum(
            sum(c.tallies) if tally is None else c.tallies[TALLIES.index(tally)]
            for c in self.clients
        )

    def kill_worker(self) -> None:
        os.kill(self.dice.choice(self.daemon.worker_pids()), signal.SIGKILL)

    def kill_client(self) -> None:
        number = self.dice.randrange(len(self.clients))
        self.processes[number].kill()
        self.processes[number].join()
        self.processes[number] = self.start(self.clients[number])

    def kill_daemon(self) -> None:
        self.orphans += self.daemon.worker_pids()
        self.daemon.kill()
        self.daemon.start()

    def damage_file(self) -> None:
        files = list(self.daemon.cache_dir.glob("v1/*/*"))
        path, other = self.dice.choice(files), self.dice.choice(files)
        data = bytearray(path.read_bytes())
        data[self.dice.choice(range(len(data)))] ^= 1
        path.write_bytes(self.dice.choice([bytes(data), bytes(data[:50]), other.read_bytes()]))

    def delete_cache(self) -> None:
        shutil.rmtree(self.daemon.cache_dir, ignore_errors=True)

    def inject(self, may_kill_daemon: bool) -> None:
        faults: list[Callable[[], None]] = [
            self.kill_worker,
            self.kill_client,
            self.damage_file,
            self.delete_cache,
            self.kill_daemon,
        ]
        fault = self.dice.choices(faults, weights=[10, 10, 20, 1, 3 * may_kill_daemon])[0]
        # The victim may have gone by itself.
        with contextlib.suppress(FileNotFoundError, ProcessLookupError, IndexError):
            fault()
            self.faults[fault.__name__.replace("_", " ")] += 1

    def run(self, requests: int) -> list[tuple[int, int]]:
        """The daemon's memory and descriptors, from when it was last killed."""
        samples, next_fault = [], 0
        done, progress_at = 0, time.monotonic()
        while any(process.is_alive() for process in self.processes):
            if self.total() > done:
                done, progress_at = self.total(), time.monotonic()
            if time.monotonic() - progress_at > LONGEST_SILENCE:
                raise TimeoutError(f"no request has ended for {LONGEST_SILENCE} s")
            if done >= next_fault:
                next_fault += 400
                self.inject(may_kill_daemon=done < requests / 4)
            if 0.4 < done / requests < 0.95:
                descriptors = len(os.listdir(f"/proc/{self.daemon.pid}/fd"))
                samples.append((memory_bytes(self.daemon.pid), descriptors))
            time.sleep(0.01)
        return samples


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--requests", type=int, default=200_000)
    options = parser.parse_args()
    tcp = f"127.0.0.1:{free_port()}"
    with Daemon("--listen", tcp, *FLAGS) as daemon:
        soak = Soak(daemon, tcp, options.clients, options.requests)
        began = time.monotonic()
        samples = soak.run(options.requests)
        seconds = time.monotonic() - began
        mismatches = daemon.stats()["audit_mismatches"]
    third = max(len(samples) // 3, 1)
    (memory, descriptors), (memory_late, descriptors_late) = (
        [statistics.median(column) for column in zip(*part, strict=True)]
        for part in (samples[:third], samples[-third:])
    )
    problems = {
        "wrong images": soak.total(WRONG) + mismatches,
        "failures of an unexpected kind": soak.total(UNEXPECTED),
        "clients that crashed": sum(process.exitcode != 0 for process in soak.processes),
        "orphaned workers": sum(map(is_alive, soak.orphans)),
    }
    rows = [
        [
            "requests",
            f"{soak.total():,} from {options.clients} clients in {seconds:.0f} s, on {CORES} cores",
        ],
        ["outcomes", ", ".join(f"{soak.total(kind):,} {kind}" for kind in OUTCOMES)],
        ["faults", ", ".join(f"{count} {name}" for name, count in sorted(soak.faults.items()))],
        *([name, str(count)] for name, count in problems.items()),
        [
            "daemon's memory, halfway and at the end",
            f"{mebibytes(memory)}, {mebibytes(memory_late)}",
        ],
        ["its descriptors", f"{descriptors:.0f}, {descriptors_late:.0f}"],
    ]
    print(markdown(["soak", ""], rows))
    flat = memory_late < 1.1 * memory + 2**21 and descriptors_late < 1.1 * descriptors + 8
    return 0 if flat and not any(problems.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
