"""First compiles as a bar chart."""

from collections.abc import Mapping, Sequence
from html import escape

from bench.report import duration
from bench.timing import Timing, median

_COLOURS = {"plain NVRTC": "#9aa0a6", "NVRTC -pch": "#5f8fc4", "cubind": "#2e8b57"}
_LEFT, _LONGEST, _ROW = 190, 400, 20


def first_run_chart(first_runs: Mapping[str, Mapping[str, Sequence[Timing]]]) -> str:
    walls = {
        name: {who: median(runs[who]).wall for who in _COLOURS if who in runs}
        for name, runs in first_runs.items()
    }
    scale = _LONGEST / max(w["plain NVRTC"] / min(w.values()) for w in walls.values())
    parts = [
        '<text x="12" y="24" font-size="15" font-weight="bold">'
        "First compile, empty cache: speed relative to plain NVRTC</text>"
    ]
    y = 44
    for name, times in walls.items():
        parts.append(f'<text x="12" y="{y + 13}" font-weight="bold">{escape(name)}</text>')
        for who, wall in times.items():
            speed = times["plain NVRTC"] / wall
            end = _LEFT + speed * scale
            parts += [
                f'<text x="{_LEFT - 8}" y="{y + 13}" text-anchor="end">{who}</text>',
                f'<rect x="{_LEFT}" y="{y}" width="{end - _LEFT:.1f}" height="{_ROW - 3}" '
                f'fill="{_COLOURS[who]}"/>',
                f'<text x="{end + 6:.1f}" y="{y + 13}">{speed:.2f}x ({duration(wall)})</text>',
            ]
            y += _ROW
        y += 12
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 {y}" width="720" height="{y}" '
        'font-family="sans-serif" font-size="13" fill="#202124">'
    )
    background = '<rect width="100%" height="100%" fill="white"/>'
    return "\n".join([opening, background, *parts, "</svg>\n"])
