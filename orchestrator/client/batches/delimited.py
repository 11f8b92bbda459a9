"""CSV and TSV."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import TextIO

from orchestrator import limits
from orchestrator.client.batches.columns import BadRow, Columns, Row
from orchestrator.client.batches.tables import LINES_SEARCHED, Header, Line, filled, find_header, read_table
from orchestrator.errors import InvalidInput


def read_delimited(file: TextIO, columns: Columns, delimiters: str) -> Iterator[Row | BadRow]:
    """Takes the delimiter under which the header fits best; of equals, the first."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.INPUT_BYTES))
    headers = {delimiter: found for delimiter in delimiters if (found := _header(file, columns, delimiter))}
    if not headers:
        yield from (BadRow(f"line {number}", "It cannot be read.") for number, _ in _lines(file, delimiters[0]))
        return
    delimiter = max(headers, key=lambda delimiter: headers[delimiter][:3])
    columns.point_is_usual = delimiter != ";"
    names = headers[delimiter].line[1]
    is_spaced = len(names) > 1 and not names[0].startswith(" ") and all(name.startswith(" ") for name in names[1:])
    yield from read_table(_lines(file, delimiter, is_spaced), _unquoted(headers[delimiter]), columns, "line")


def _header(file: TextIO, columns: Columns, delimiter: str) -> Header | None:
    top: list[Line] = []
    with suppress(InvalidInput):  # under the wrong delimiter, quotes seem misplaced
        top.extend(islice(_lines(file, delimiter, strict=False), LINES_SEARCHED))
    return find_header(top, columns)


def _unquoted(header: Header) -> Header:
    """A space before a quote keeps the reader from seeing it as one."""
    number, names = header.line
    return header._replace(line=(number, [name.strip().strip('"') for name in names]))


def _lines(file: TextIO, delimiter: str, is_spaced: bool = False, *, strict: bool = True) -> Iterator[Line]:
    file.seek(0)
    reader, number = csv.reader(file, delimiter=delimiter, skipinitialspace=is_spaced, strict=strict), 1
    try:
        for cells in reader:
            if any("\0" in cell for cell in cells):
                raise UnicodeError
            if filled(cells):
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise InvalidInput(
            f"Line {number} has a quote that is not closed where its cell ends, or a cell that is too long ({error}). "
            'Put the whole cell in quotes, and write each quote inside it as "".'
        ) from None
