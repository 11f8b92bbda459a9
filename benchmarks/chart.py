"""Draws the first table of docs/performance.md as docs/images/performance.svg: `python -m benchmarks.chart`."""

import re
from html import escape
from itertools import dropwhile, takewhile
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
WIDTH, LABELS, ROW, GAP = 720, 190, 18, 14
OURS, THEIRS = "#4650c8", "#a9afbd"


def first_table(page: str) -> list[list[str]]:
    lines = takewhile(lambda line: line.startswith("|"), dropwhile(lambda line: line[:1] != "|", page.splitlines()))
    header, _, *rows = ([cell.strip(" *`") for cell in line.strip("|").split("|")] for line in lines)
    return [header, *rows]


def draw(header: list[str], rows: list[list[str]]) -> str:
    parts, y = [], GAP
    for title, *cells in rows:
        bars = [
            (name, float(cell)) for name, cell in zip(header[1:], cells, strict=True) if re.fullmatch(r"[\d.]+", cell)
        ]
        parts.append(f'<text x="10" y="{(y := y + ROW) - 5}" font-weight="bold">{escape(title)}</text>')
        for name, seconds in bars:
            length = (WIDTH - LABELS - 70) * seconds / max(value for _, value in bars)
            colour = OURS if name == header[1] else THEIRS
            parts += [
                f'<text x="{LABELS - 8}" y="{y + 13}" text-anchor="end">{escape(name)}</text>',
                f'<rect x="{LABELS}" y="{y + 2}" width="{length:.0f}" height="14" fill="{colour}"/>',
                f'<text x="{LABELS + length + 6:.0f}" y="{y + 13}">{seconds:g} s</text>',
            ]
            y += ROW
        y += GAP
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" font-family="sans-serif" font-size="12">'
    )
    return "\n".join([opening, '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])


if __name__ == "__main__":
    header, *rows = first_table((DOCS / "performance.md").read_text())
    (DOCS / "images" / "performance.svg").write_text(draw(header, rows))
