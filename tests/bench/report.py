"""What a run of the benchmark found, as Markdown and as JSON."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from bench.timing import Timing


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{figure(seconds * scale)} {unit}"


def figure(number: float) -> str:
    return (
        f"{number:,.0f}" if number >= 100 else f"{number:.1f}" if number >= 10 else f"{number:.2f}"
    )


def with_cpu(timing: Timing) -> str:
    return f"{duration(timing.wall)} (CPU {duration(timing.cpu)})"


def mebibytes(count: float) -> str:
    return f"{count / 2**20:.1f} MiB"


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(
        "| " + " | ".join(c.replace("|", "\\|") for c in line) + " |\n" for line in lines
    )


@dataclass(frozen=True)
class Row:
    case: str
    ours: str
    peer: str
    result: str
    value: float
    target: str = ""
    met: bool | None = None


@dataclass
class Report:
    setting: str
    rows: list[Row] = field(default_factory=list)
    # Every run, by recording and then by what did the compiling.
    first_runs: dict[str, dict[str, list[Timing]]] = field(default_factory=dict)
    tables: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def compare(
        self, case: str, ours: Timing | float, peer: Timing | float, at_least: float | None = None
    ) -> None:
        """Adds a row that says how many times as fast as the peer cubind was."""
        texts = [with_cpu(t) if isinstance(t, Timing) else duration(t) for t in (ours, peer)]
        walls = [t.wall if isinstance(t, Timing) else t for t in (ours, peer)]
        speed = walls[1] / walls[0]
        target, met = (f"{at_least:.3g}x", speed >= at_least) if at_least else ("", None)
        self.rows.append(Row(case, texts[0], texts[1], f"{figure(speed)}x", speed, target, met))

    def markdown(self) -> str:
        verdicts = {True: "met", False: "MISSED", None: ""}
        rows = [[r.case, r.ours, r.peer, r.result, r.target, verdicts[r.met]] for r in self.rows]
        targets = markdown(["case", "cubind", "peer", "result", "target", ""], rows)
        notes = [*self.notes, *(f"FAILED: {failure}" for failure in self.failures)]
        listed = "".join(f"- {note}\n" for note in notes)
        return "\n".join([self.setting + "\n", targets, *self.tables, listed])
