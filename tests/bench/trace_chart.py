"""Draws what `cubin run --trace` wrote as SVG: python3 -m bench.trace_chart TRACE.json > OUT.svg"""

import json
import sys
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any

_COLOURS = {"compiled": "#d9822b", "hit": "#2e8b57", "worker": "#5f8fc4"}
_LEGEND = {
    "compiled": "waits for its compile",
    "hit": "hit, or joins a compile",
    "worker": "compiles",
}
_WIDTH, _LEFT, _LONGEST, _ROW, _LETTER = 900, 130, 750, 26, 6.2


def trace_chart(events: Sequence[dict[str, Any]]) -> str:
    slices = [event for event in events if event["ph"] == "X"]
    names = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
    tracks = sorted({(one["pid"], one["tid"]) for one in slices})
    end = max(one["ts"] + one["dur"] for one in slices)
    scale, bottom = _LONGEST / end, 34 + _ROW * len(tracks)
    parts = []
    for number, (outcome, text) in enumerate(_LEGEND.items()):
        x = _LEFT + 190 * number
        parts.append(f'<rect x="{x}" y="10" width="12" height="12" fill="{_COLOURS[outcome]}"/>')
        parts.append(f'<text x="{x + 17}" y="20">{text}</text>')
    for row, (pid, tid) in enumerate(tracks):
        y = 34 + _ROW * row
        own = [one for one in slices if (one["pid"], one["tid"]) == (pid, tid)]
        label = f"worker {tid}" if own[0]["cat"] == "worker" else f"{names[pid]} {pid}"
        parts.append(f'<text x="{_LEFT - 8}" y="{y + 15}" text-anchor="end">{escape(label)}</text>')
        for one in own:
            left, width = _LEFT + one["ts"] * scale, one["dur"] * scale
            colour = _COLOURS.get(one["args"]["outcome"], "#9aa0a6")
            parts.append(
                f'<rect x="{left:.1f}" y="{y}" width="{max(width - 1, 0.6):.1f}" '
                f'height="{_ROW - 5}" fill="{colour}"/>'
            )
            if width > 8 * _LETTER:
                text = escape(one["name"][: int(width / _LETTER) - 1])
                parts.append(f'<text x="{left + 3:.1f}" y="{y + 15}" fill="white">{text}</text>')
    for second in range(0, end // 10**6 + 1, max(end // 10**7, 1)):
        at = _LEFT + second * 1e6 * scale
        parts.append(f'<text x="{at:.1f}" y="{bottom + 12}" text-anchor="middle">{second} s</text>')
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {bottom + 22}" '
        'font-family="sans-serif" font-size="11" fill="#202124">'
    )
    background = '<rect width="100%" height="100%" fill="white"/>'
    return "\n".join([opening, background, *parts, "</svg>"])


if __name__ == "__main__":
    print(trace_chart(json.loads(Path(sys.argv[1]).read_bytes())["traceEvents"]))
