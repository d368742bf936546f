"""Draws speed ratios as an SVG: a row for each thing timed, a column for each way of timing it."""

import math
from html import escape
from pathlib import Path

# Column title -> series name -> row name -> ratio.
Ratios = dict[str, dict[str, dict[str, float]]]

COLOURS = ["#1f6fb2", "#e08a1e", "#3b9150", "#a04aa0"]
LABEL_WIDTH, COLUMN_WIDTH, ROW_HEIGHT, TOP = 150, 220, 16, 66


def text(x: float, y: float, words: str, anchor: str = "start", fill: str = "#222") -> str:
    return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}" fill="{fill}">{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, fill: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height}" fill="{fill}"/>'


def draw_column(left: int, series: dict[str, dict[str, float]], rows: list[str], top: int) -> str:
    """Bars grow from a ratio of 1, on a logarithmic axis from 1/2 to 2**top."""

    def place(ratio: float) -> float:
        return left + (math.log2(max(ratio, 0.5)) + 1) / (top + 1) * (COLUMN_WIDTH - 24)

    parts = []
    for power in range(-1, top + 1):
        x = place(2**power)
        parts.append(box(x, TOP, 1, len(rows) * ROW_HEIGHT, "#ddd" if power else "#222"))
        parts.append(text(x, TOP - 5, f"{2**power:g}", "middle"))
    height = (ROW_HEIGHT - 4) / len(series)
    for i, ratios in enumerate(series.values()):
        for name, ratio in ratios.items():
            start, end = sorted([place(1), place(ratio)])
            y = TOP + rows.index(name) * ROW_HEIGHT + 2 + i * height
            parts.append(box(start, y, max(end - start, 1), height, COLOURS[i % len(COLOURS)]))
    return "\n".join(parts)


def draw(path: Path, title: str, columns: Ratios) -> None:
    every = [ratios for series in columns.values() for ratios in series.values()]
    rows = list(dict.fromkeys(name for ratios in every for name in ratios))
    top = max(1, math.ceil(math.log2(max(max(ratios.values()) for ratios in every))))
    width = LABEL_WIDTH + max(len(columns), 2) * COLUMN_WIDTH
    height = TOP + len(rows) * ROW_HEIGHT + 30
    parts = [box(0, 0, width, height, "#fff"), text(8, 18, title)]
    parts += [text(8, TOP + (i + 1) * ROW_HEIGHT - 4, name) for i, name in enumerate(rows)]
    for i, (name, series) in enumerate(columns.items()):
        left = LABEL_WIDTH + i * COLUMN_WIDTH
        parts += [text(left, TOP - 24, name), draw_column(left, series, rows, top)]
    for i, name in enumerate(next(iter(columns.values()))):
        parts.append(text(LABEL_WIDTH + 100 * i, height - 8, name, fill=COLOURS[i % len(COLOURS)]))
    svg = f'xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
    body = "\n".join(parts)
    path.write_text(f'<svg {svg} font-family="sans-serif" font-size="12">\n{body}\n</svg>\n')
