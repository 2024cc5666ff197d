"""Sends requests of every engine from many clients on loopback, with faults, and checks each.

Exits with 1 on a wrong output, an untyped failure, a hang, an orphaned process, or growing memory
or descriptors. It mounts small disks, so scripts/soak gives it a mount namespace.
"""

import argparse
import contextlib
import ctypes
import multiprocessing
import os
import random
import signal
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from bench.report import markdown, mebibytes
from bench.soak_client import MIX, OUTCOMES, TALLIES, UNEXPECTED, WRONG, Client, expected_results
from bench.soak_disks import DISKS, Disks
from bench.timing import CORES
from support.daemon import Daemon
from support.flaky_proxy import FlakyProxy
from support.processes import descendants, memory_bytes, read_proc, wait_until
from support.servers import free_port

LONGEST_SILENCE = 120
REQUESTS_BETWEEN_FAULTS = 400
# The cache holds most of what is asked for, so that it evicts and compiles throughout.
FLAGS = ["--memory-cache-size", "1MiB", "--cache-size", "3MiB", "--audit-every", "10"]
PR_SET_CHILD_SUBREAPER = 36
# A plain fork would give each client copies of the proxy's sockets.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["bench.soak_client"])


class Soak:
    def __init__(
        self, daemon: Daemon, proxy: FlakyProxy, disks: Disks, clients: int, requests: int
    ) -> None:
        self.daemon, self.proxy, self.disks, self.dice = daemon, proxy, disks, random.Random(1)
        expected = expected_results(daemon.folder)
        self.clients = [
            Client(
                proxy.address if number % 4 == 0 else daemon.address,
                daemon.folder / f"client{number}",
                daemon.env,
                disks,
                expected,
                PROCESSES.RawArray("q", len(TALLIES)),
                -(-requests // clients),
            )
            for number in range(clients)
        ]
        self.processes = [self.start(client) for client in self.clients]
        self.faults: Counter[str] = Counter()

    @staticmethod
    def start(client: Client) -> Any:
        process = PROCESSES.Process(target=client.run, daemon=True)
        process.start()
        return process

    def total(self) -> int:
        return sum(sum(client.tallies[:]) for client in self.clients)

    def tallies(self) -> dict[tuple[str, str], int]:
        """By kind of request and outcome."""
        columns = zip(*(client.tallies[:] for client in self.clients), strict=True)
        return dict(zip(TALLIES, map(sum, columns), strict=True))

    def kill_worker(self) -> None:
        """Or a program that a worker has started, such as cicc."""
        os.kill(self.dice.choice(self.daemon.worker_pids()), signal.SIGKILL)

    def kill_client(self) -> None:
        number = self.dice.randrange(len(self.clients))
        self.processes[number].kill()
        self.processes[number].join()
        self.processes[number] = self.start(self.clients[number])

    def kill_daemon(self) -> None:
        self.daemon.kill()
        self.daemon.start()

    def damage_file(self) -> None:
        files = list(self.daemon.cache_dir.glob("v1/*/*"))
        path, other = self.dice.choice(files), self.dice.choice(files)
        data = bytearray(path.read_bytes())
        data[self.dice.choice(range(len(data)))] ^= 1
        path.write_bytes(self.dice.choice([bytes(data), bytes(data[:50]), other.read_bytes()]))

    def inject(self, may_kill_daemon: bool) -> None:
        self.disks.mend_old_faults()
        faults: dict[str, tuple[Callable[[], object], float]] = {
            "killed workers": (self.kill_worker, 10),
            "killed clients": (self.kill_client, 5),
            "damaged files": (self.damage_file, 20),
            "killed daemons": (self.kill_daemon, 0.6 * may_kill_daemon),
            "dropped connections": (self.proxy.drop_connections, 5),
            "forgotten connections": (self.proxy.forget_connections, 0.3),
        }
        for name in DISKS:
            faults[f"full {name} disks"] = (partial(self.disks.fill, name, self.dice), 1)
            faults[f"vanished {name} folders"] = (partial(self.disks.remove, name), 0.5)
        name = self.dice.choices(list(faults), weights=[weight for _, weight in faults.values()])[0]
        # The victim may have gone by itself, or lie on a disk that is full.
        with contextlib.suppress(OSError, IndexError):
            faults[name][0]()
            self.faults[name] += 1

    def reap_adopted(self) -> None:
        """Ended orphans would otherwise pile up in /proc, which the daemon reads."""
        while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            if ended.si_pid == self.daemon.pid:
                raise RuntimeError(f"the daemon has died:\n{self.daemon.log_since_start}")
            os.waitpid(ended.si_pid, 0)

    def run(self, requests: int) -> list[tuple[int, int]]:
        """The daemon's memory and descriptors, from when it was last killed."""
        samples, next_fault = [], 0
        done, progress_at = 0, time.monotonic()
        while any(process.is_alive() for process in self.processes):
            if (total := self.total()) > done:
                done, progress_at = total, time.monotonic()
            if time.monotonic() - progress_at > LONGEST_SILENCE:
                raise TimeoutError(f"no request has ended for {LONGEST_SILENCE} s")
            if done >= next_fault:
                next_fault += REQUESTS_BETWEEN_FAULTS
                self.inject(may_kill_daemon=done < requests / 4)
            if 0.4 < done / requests < 0.95:
                descriptors = len(os.listdir(f"/proc/{self.daemon.pid}/fd"))
                samples.append((memory_bytes(self.daemon.pid), descriptors))
            self.reap_adopted()
            time.sleep(0.05)
        return samples


def orphans() -> list[int]:
    """The processes that outlive the daemon and the clients, apart from multiprocessing's own."""

    def left() -> list[int]:
        pids = descendants(os.getpid())
        return [pid for pid in pids if "multiprocessing" not in read_proc(pid, "cmdline")]

    with contextlib.suppress(TimeoutError):
        wait_until(lambda: not left(), "the last processes to end", timeout=10)
    return left()


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--requests", type=int, default=200_000)
    options = parser.parse_args()
    # Orphans then become this process's children, whoever started them.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    tcp = f"127.0.0.1:{free_port()}"
    with (
        tempfile.TemporaryDirectory(prefix="cubind-soak-") as folder,
        Disks(Path(folder), PROCESSES.RawArray("q", len(DISKS))) as disks,
        Daemon(
            "--listen",
            tcp,
            *FLAGS,
            cache_dir=disks.folder("cache"),
            env={"TMPDIR": str(disks.folder("scratch"))},
        ) as daemon,
        FlakyProxy(tcp) as proxy,
    ):
        soak = Soak(daemon, proxy, disks, options.clients, options.requests)
        began = time.monotonic()
        samples = soak.run(options.requests)
        seconds = time.monotonic() - began
        stats = daemon.stats()
        print(*(line for line in daemon.log.splitlines() if "withdrawn" in line), file=sys.stderr)
        daemon.kill()
        left = orphans()
    tallies = soak.tallies()
    third = max(len(samples) // 3, 1)
    (memory, descriptors), (memory_late, descriptors_late) = (
        [statistics.median(column) for column in zip(*part, strict=True)]
        for part in (samples[:third], samples[-third:])
    )
    problems = {
        "wrong outputs": sum(tallies[kind, WRONG] for kind in MIX),
        "withdrawals after an audit": stats["withdrawals"],
        "failures of an unexpected kind": sum(tallies[kind, UNEXPECTED] for kind in MIX),
        "kinds of request that never succeeded": sum(tallies[kind, "right"] == 0 for kind in MIX),
        "clients that crashed": sum(process.exitcode != 0 for process in soak.processes),
        "orphaned processes": len(left),
    }
    by_kind = [[kind, *(f"{tallies[kind, outcome]:,}" for outcome in OUTCOMES)] for kind in MIX]
    print(markdown(["request", *OUTCOMES], by_kind), end="\n\n")
    rows = [
        [
            "requests",
            f"{soak.total():,} from {options.clients} clients in {seconds:.0f} s, on {CORES} cores",
        ],
        [
            "since the daemon's last start",
            f"{stats['compiles']:,} compiles, {stats['audits']} audits",
        ],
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
