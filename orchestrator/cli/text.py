"""Text for a terminal. What users, tools and models wrote must not move its cursor or change its state."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

import click

UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
"""Control characters but for tab and newline, those that reorder text, and those that have no encoding."""


def safe(text: str) -> str:
    return UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def say(text: str = "", **style: Any) -> None:
    click.secho(safe(text), **style)


def note(text: str = "", **style: Any) -> None:
    """On stderr, which leaves stdout to a command's data."""
    say(text, err=True, **style)


def brief(value: Any, width: int | None = 100) -> str:
    """On one line."""
    text = " ".join((value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).split())
    return text if width is None or len(text) <= width else text[: width - 3] + "..."


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """No cell is cut or wrapped, so that an id can be copied."""
    from rich.cells import cell_len

    lines = [["-" if cell is None else safe(brief(str(cell), None)) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for index, line in enumerate(lines):
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        say("  ".join(padded).rstrip(), bold=index == 0 or None)


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    for unit, length in (("d", 86_400), ("h", 3_600), ("min", 60), ("s", 1)):
        if seconds >= length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds * 1000:.0f} ms"


def size(count: int | None) -> str:
    if count is None:
        return "-"
    for unit, length in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= length:
            return f"{count / length:.1f} {unit}"
    return f"{count} B"
