"""Matches a file's columns, or the keys of its objects, to a graph's input fields."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from orchestrator.client.batches.cells import ABSENT, FieldType, Unreadable
from orchestrator.client.batches.notation import Notation
from orchestrator.client.batches.options import FileOptions
from orchestrator.errors import InvalidInput, suggest
from orchestrator.graph.manifest import Manifest
from orchestrator.graph.values import Json, Values

_HEADERS_REMEMBERED = 10_000


class Row(NamedTuple):
    place: str
    """Where a person finds it, such as "line 12"."""
    values: Values
    kept: Values


class BadRow(NamedTuple):
    place: str
    problem: str


def loosely(name: str) -> str:
    """`Due Date`, `due-date` and `dueDate` are all `due_date`."""
    return re.sub(r"[\s_\-\u200b\ufeff]+", "", unicodedata.normalize("NFKC", name)).casefold()


class Columns:
    def __init__(self, manifest: Manifest, options: FileOptions) -> None:
        self.point_is_usual = True
        """False in a file with semicolons, which comes from a place where 1.234 may be over a thousand."""
        self.fields = list(manifest.input_schema["properties"])
        self.is_open = bool(manifest.input_schema["additionalProperties"])
        self._manifest, self._options = manifest, options
        self._kept = {loosely(name): name for name in options.keep}
        self._renamed = {loosely(header): field for header, field in options.columns.items()}
        self._known = {*map(loosely, self.fields), *self._kept, *self._renamed}
        self._targets: dict[str, tuple[str, FieldType | None]] = {}
        for field in options.columns.values():
            if field not in self.fields and not self.is_open:
                raise InvalidInput(f"The graph has no input field {field!r}.{suggest(field, self.fields)}")

    def count_known(self, headers: Iterable[str]) -> int:
        return len(self._known.intersection(loosely(header) for header in headers if len(header) < 500))

    def check_header(self, headers: list[str]) -> None:
        """Refuses, once, what would otherwise be wrong with every row."""
        given = {loosely(self._renamed.get(key, key)) for key in map(loosely, headers)}
        if not self.is_open and given.issuperset(map(loosely, self.fields)):  # no other column can be a misnamed field
            self._kept |= {loosely(header): header.strip() for header in headers if loosely(header) not in self._known}
        taken: dict[str, str] = {}
        for header in headers:
            name, _ = self._target(header)
            if name in taken:
                raise InvalidInput(f"The columns {taken[name]!r} and {header!r} are both {name!r}. Remove one.")
            taken[name] = header
        for name in self._manifest.input_schema["required"]:
            if name not in taken:
                raise InvalidInput(f"No column gives the required field {name!r}. Name one with --map COLUMN={name}.")
        for name in (*self._options.columns, *self._options.keep):
            if loosely(name) not in map(loosely, headers):
                raise InvalidInput(f"There is no column {name!r}.{suggest(name, headers)}")

    def row(self, place: str, cells: Mapping[str, Json], *, is_json: bool) -> Row | BadRow:
        values: Values = {}
        kept: Values = {}
        for header, cell in cells.items():
            try:
                name, kind = self._target(header)
                if name in values:
                    raise InvalidInput(f"The field {name!r} is given twice.")
                if kind is None:
                    kept[name] = cell if is_json else "" if isinstance(cell, Unreadable) else str(cell)
                elif (value := kind.from_json(cell) if is_json else kind.from_cell(cell)) is not ABSENT:
                    values[name] = value
            except InvalidInput as error:
                return BadRow(f"{place}, {'key' if is_json else 'column'} {header.strip()!r:.80}", str(error))
        if not values:
            return BadRow(place, "It gives no value to any of the graph's fields.")
        return Row(place, values, kept)

    def _target(self, header: str) -> tuple[str, FieldType | None]:
        """A field's name and type, or a kept column's name and None."""
        if header not in self._targets:
            if len(self._targets) > _HEADERS_REMEMBERED:
                self._targets.clear()
            if kept := self._kept.get(loosely(header)):
                self._targets[header] = kept, None
            else:
                name, options = self._field(header), self._options
                notation = Notation(options.decimal, options.dates, point_is_usual=self.point_is_usual)
                self._targets[header] = name, FieldType(self._manifest, name, notation)
        return self._targets[header]

    def _field(self, header: str) -> str:
        name, key = header.strip(), loosely(header)
        if key in self._renamed or name in self.fields:
            return self._renamed.get(key, name)
        alike = [field for field in self.fields if loosely(field) == key]
        if len(alike) == 1 or (self.is_open and not alike):
            return alike[0] if alike else name
        raise InvalidInput(
            f"The graph has no input field {name!r:.80}.{suggest(key, self.fields)} Give the column to a field with "
            f"--map {name + '=FIELD'!r:.90}, or only copy it to the results with --keep {name!r:.80}."
        )
