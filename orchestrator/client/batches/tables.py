"""Finds the header of a table, and reads the rows under it."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

from orchestrator.client.batches.columns import BadRow, Columns, Row, loosely
from orchestrator.errors import InvalidInput

Line = tuple[int, list[str]]
"""A number that a person can find, and the cells."""
LINES_SEARCHED = 30
_END: Line = (0, [])
_TOTAL = re.compile(r"(grand |sub-?)?(totals?|totale|totaal|sum|summe|gesamt):?", re.IGNORECASE)


class Header(NamedTuple):
    """Of two candidates, the greater is the likelier."""

    known: int
    rows_that_fit: float
    width: int
    line: Line


def filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def find_header(top: list[Line], columns: Columns) -> Header | None:
    """Among the first lines that are not empty: the one that names the most fields."""
    if not top:
        return None
    known = [columns.count_known(cells) for _, cells in top]
    index = known.index(max(known))
    if not known[index] and 2 * sum(filled(cells) > 1 for _, cells in top) > len(top):
        index = next(index for index, (_, cells) in enumerate(top) if filled(cells) > 1)  # a title has one cell
    names, below = top[index][1], top[index:]
    fit = sum(len(cells) == len(names) for _, cells in below) / len(below) if len(names) > 1 else 0.5
    return Header(known[index], fit, filled(names), top[index])


def read_table(lines: Iterable[Line], header: Header, columns: Columns, unit: str) -> Iterator[Row | BadRow]:
    start, names = header.line
    named = {index: name for index, name in enumerate(names) if name.strip()}
    if not header.known and not columns.is_open:
        raise InvalidInput(
            f"No header names an input field of the graph ({', '.join(columns.fields)}). {unit.title()} {start} has "
            f"{list(named.values())!r:.200}. Add a header, or name a column's field with --map COLUMN=FIELD."
        )
    columns.check_header(list(named.values()))
    first, last = min(named), max(named)
    for (number, cells), following in pairwise(chain(lines, [_END])):
        place = f"{unit} {number}"
        if number < start and filled(cells) >= max(len(named), 3):
            yield BadRow(place, f"It looks like data, but stands above the header in {unit} {start}.")
        elif number <= start:
            continue
        elif following is _END and _is_total(cells):
            yield BadRow(place, "It looks like the totals. Remove it or, if it is data, move it up.")
        elif stray := next((cell for index, cell in enumerate(cells) if index not in named and cell.strip()), None):
            advice = "Name its column, or put quotes around a value that holds the delimiter."
            yield BadRow(place, f"The cell {stray!r:.60} has no header. {advice}")
        elif len(cells) <= last and unit == "line":
            yield BadRow(place, f"It has {len(cells)} of the header's {last + 1} cells. Complete it, or remove it.")
        else:
            row = {name: cells[index] if index < len(cells) else "" for index, name in named.items()}
            maybe_header = len(named) > 1 and len(row[names[first]]) <= len(names[first]) + 1
            if not (maybe_header and all(loosely(name) == loosely(cell) for name, cell in row.items())):  # joined files
                yield columns.row(place, row, is_json=False)


def _is_total(cells: list[str]) -> bool:
    label, *sums = (cell.strip() for cell in cells if cell.strip())
    return bool(_TOTAL.fullmatch(label) and sums) and not any(letter.isalpha() for cell in sums for letter in cell)
