"""Reads a batch's rows from a file, one at a time."""

from collections.abc import Iterator
from pathlib import Path

from orchestrator.client.batches.columns import BadRow, Columns, Row
from orchestrator.client.batches.delimited import read_delimited
from orchestrator.client.batches.objects import read_objects
from orchestrator.client.batches.options import FileOptions
from orchestrator.errors import InvalidInput
from orchestrator.graph.manifest import Manifest

_OBJECTS = (".jsonl", ".ndjson", ".json")
_DELIMITERS = {".csv": ",;\t|", ".tsv": "\t,;|", ".txt": "\t,;|"}
_WORKBOOKS = (".xlsx", ".xlsm")


def read_file(path: Path, manifest: Manifest, options: FileOptions) -> Iterator[Row | BadRow]:
    """Raises `InvalidInput` for a fault that it cannot read past."""
    columns, suffix = Columns(manifest, options), path.suffix.lower()
    if suffix not in (*_OBJECTS, *_DELIMITERS, *_WORKBOOKS):
        raise InvalidInput("Its name must end in .jsonl, .json, .csv, .tsv or .xlsx. Save it as one of those.")
    try:
        if suffix in _WORKBOOKS:
            from orchestrator.client.batches.workbook import read_workbook

            yield from read_workbook(path, columns, options.sheet)
            return
        with path.open(encoding="utf-8-sig") as file:
            if suffix in _OBJECTS:
                yield from read_objects(file, columns)
            else:
                yield from read_delimited(file, columns, options.delimiter or _DELIMITERS[suffix])
    except UnicodeError:
        raise InvalidInput(
            'It is not UTF-8 text, or holds NUL bytes. Save it again as UTF-8 (in Excel, "CSV UTF-8").'
        ) from None
    except OSError as error:
        raise InvalidInput(f"It cannot be read: {error.strerror or error}.") from None
