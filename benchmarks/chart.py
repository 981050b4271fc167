"""Draws every target's ratio on a log scale, losses included.

python benchmarks/chart.py RESULTS.json CHART.svg
"""

import html
import itertools
import json
import math
import sys
from pathlib import Path

import tables

WIDTH, LEFT, RIGHT, LINE = 900, 290, 70, 18
COLOURS = {"met": "#1f77b4", "missed": "#e69f00", "unknown": "#999999", "slower": "#c0392b"}
LEGEND = {
    "met": "target met",
    "missed": "target missed",
    "slower": "missed, and slower",
    "unknown": "peer stopped",
}


def text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y + 13}" {style}>{html.escape(content)}</text>'


def line(x: float, top: float, bottom: float, colour: str, width: int = 1) -> str:
    return f'<path d="M{x:.1f} {top}V{bottom}" stroke="{colour}" stroke-width="{width}"/>'


def bar(left: float, right: float, y: float, colour: str) -> str:
    return f'<rect x="{left:.1f}" y="{y + 3}" width="{right - left:.1f}" height="12" fill="{colour}"/>'


def draw(comparisons: list[tables.Comparison]) -> str:
    values = [1, *(value for each in comparisons for value in (each.ratio, each.needed))]
    low, high = min(values) / 1.2, max(values) * 1.2

    def x_of(ratio: float) -> float:
        return LEFT + (WIDTH - LEFT - RIGHT) * math.log(ratio / low) / math.log(high / low)

    marks, y = (
        [text(10, 6, "Speed of textshards, as a multiple of the other side's. A black mark is the target.")],
        50,
    )
    for at, (kind, meaning) in zip(itertools.count(10, 150), LEGEND.items()):
        marks += [bar(at, at + 12, 26, COLOURS[kind]), text(at + 18, 26, meaning)]
    for title, group in itertools.groupby(comparisons, lambda each: each.title):
        marks.append(text(10, y := y + LINE + 4, title, 'font-weight="bold"'))
        for each in group:
            y += LINE
            left, right = sorted((x_of(1), x_of(each.ratio)))
            kind = "slower" if each.verdict == "missed" and each.ratio < 1 else each.verdict
            marks += [
                text(22, y, f"{each.ours['case']}: {each.other['side']}"),
                bar(left, right, y, COLOURS[kind]),
                line(x_of(each.needed), y + 1, y + LINE - 1, "black", 2),
                text(max(right, x_of(each.needed)) + 5, y, tables.ratio_text(each.ours, each.other)),
            ]
    grid, bottom = [], y + LINE + 4
    for tick in (digit * 10.0**power for power in range(-3, 5) for digit in (1, 3)):
        if low <= tick <= high:
            grid.append(line(x_of(tick), 70, bottom, "#555555" if tick == 1 else "#dddddd"))
            grid += [text(x_of(tick), at, f"{tick:g}x", 'text-anchor="middle"') for at in (52, bottom)]
    size = f'width="{WIDTH}" height="{bottom + 26}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *grid, *marks, "</svg>\n"])


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    results, chart = map(Path, sys.argv[1:])
    chart.write_text(draw(tables.comparisons(json.loads(results.read_text())["results"])), "utf-8")
