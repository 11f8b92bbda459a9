"""Excel's xlsx."""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from openpyxl import load_workbook
from openpyxl.utils.escape import unescape

from orchestrator.client.batches.cells import Exact, Unreadable
from orchestrator.client.batches.columns import BadRow, Columns, Row
from orchestrator.client.batches.tables import LINES_SEARCHED, Line, filled, find_header, read_table
from orchestrator.errors import InvalidInput, suggest


def read_workbook(path: Path, columns: Columns, sheet: str | None) -> Iterator[Row | BadRow]:
    try:
        # Only the second view tells an empty cell from a formula that was never calculated.
        with closing(_open(path, data_only=True)) as values, closing(_open(path, data_only=False)) as formulas:
            names = [found.title for found in values.worksheets if sheet or found.sheet_state == "visible"]
            if sheet is not None and sheet not in names:
                raise InvalidInput(f"There is no sheet {sheet!r}.{suggest(sheet, names)}")
            headers = {
                name: header
                for name in ([sheet] if sheet else names)
                if (header := find_header(list(islice(_lines(values[name], formulas[name]), LINES_SEARCHED)), columns))
            }
            fitting = [name for name, header in headers.items() if header.known] or list(headers)
            if len(fitting) > 1:
                raise InvalidInput(f"The rows could be in any of the sheets {fitting}. Choose one with --sheet.")
            for name in fitting:
                yield from read_table(_lines(values[name], formulas[name]), headers[name], columns, "row")
    except InvalidInput:
        raise
    except (BadZipFile, KeyError, SyntaxError, ValueError) as error:
        raise InvalidInput(
            f"It is not an xlsx workbook, or is damaged or has a password ({error}). Save it again as xlsx or CSV."
        ) from None


def _open(path: Path, *, data_only: bool) -> Any:
    with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which do not matter here
        return load_workbook(path, read_only=True, data_only=data_only)


def _lines(values: Any, formulas: Any) -> Iterator[Line]:
    values.reset_dimensions()  # some programs store a wrong size, which would cut rows off
    formulas.reset_dimensions()
    for number, pair in enumerate(zip(values.iter_rows(), formulas.iter_rows(), strict=True), 1):
        if filled(cells := [_text(cell, source) for cell, source in zip(*pair, strict=True)]):
            yield number, cells


def _text(cell: Any, source: Any) -> str:
    value = cell.value
    if value is None:
        if source.data_type == "f" and cell.data_type != "str":
            return Unreadable("Its formula has no stored result. Open the workbook in a spreadsheet, and save it.")
        return ""
    if cell.data_type == "e":
        return Unreadable(f"It holds the error {value}.")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        digits = str(value) if isinstance(value, int) else f"{value:.15g}"  # all that a spreadsheet shows
        return Exact(digits.zfill(len(cell.number_format)) if re.fullmatch("0+", cell.number_format) else digits)
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value.isoformat()
    return unescape(str(value)).replace("\r\n", "\n")
