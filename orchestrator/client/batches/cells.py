"""Turns a cell into a value of its field's type. The schema decides, never the look of the cell."""

import json
from collections.abc import Iterator
from contextlib import suppress
from datetime import time
from typing import Any
from uuid import UUID

from orchestrator.client.batches.notation import Notation, time_of_day
from orchestrator.errors import InvalidInput
from orchestrator.graph.manifest import Manifest
from orchestrator.graph.values import Json

ABSENT: Any = object()
_TRUTHS = dict.fromkeys(("true", "yes", "y", "t", "1"), True) | dict.fromkeys(("false", "no", "n", "f", "0"), False)
_EXPECTED = {
    "integer": "a whole number",
    "number": "a number",
    "decimal": "a number",
    "boolean": "true or false",
    "date": "a date, such as 2027-04-23",
    "date-time": "a date and time, such as 2027-04-23 14:30",
    "time": "a time, such as 14:30",
    "uuid": "a UUID",
    "array": 'a JSON list, such as ["a", "b"]',
    "object": 'a JSON object, such as {"a": 1}',
}


class Exact(str):
    """A spreadsheet's number, spelled as Python spells it whatever the file's notation."""


class Unreadable(str):
    """Stands in for a cell that has no value, and says why."""


class FieldType:
    def __init__(self, manifest: Manifest, name: str, notation: Notation) -> None:
        root, self._notation = manifest.input_schema, notation
        self._required, self._holds_messages = name in root["required"], name in manifest.message_fields
        # A field with a reducer has no input type. It most likely takes its own type, but may take anything.
        self._has_reducer = not root["properties"].get(name)
        root = manifest.state_schema if self._has_reducer else root
        forms = list(alternatives(root["properties"].get(name, {}), root))
        self._nullable = any(form.get("type") == "null" for form in forms)
        self._choices = [choice for form in forms for choice in _choices(form)]
        self._kinds = [_kind(form) for form in forms if form.get("type") != "null" and not _choices(form)]
        if name in manifest.typed_fields and self._kinds == ["number", "string"]:
            self._kinds = ["decimal"]
        self._is_text = "string" in self._kinds

    def from_cell(self, cell: str) -> Json:
        if isinstance(cell, Unreadable):
            raise InvalidInput(cell)
        if cell.strip():
            return _trimmed(cell) if self._is_text else self._parse(cell)
        if not self._required:
            return ABSENT
        if self._nullable or self._is_text:
            return None if self._nullable else ""
        raise InvalidInput("The cell is empty, and the field is required.")

    def from_json(self, value: Json) -> Json:
        """JSON has types of its own, except for what it spells as text."""
        if value is None and self._required and not self._nullable and not self._has_reducer:
            raise InvalidInput("It is null, and the field is required.")
        if isinstance(value, float) and value.is_integer() and self._kinds == ["integer"]:
            return int(value)
        is_spelled = isinstance(value, str) and not self._is_text and not self._has_reducer
        return self.from_cell(value) if is_spelled else value

    def _parse(self, cell: str) -> Json:
        text = cell.strip()
        for spelled in (str, lambda choice: str(choice).casefold()):
            if len(chosen := [choice for choice in self._choices if spelled(choice) == spelled(text)]) == 1:
                return chosen[0]
        for kind in self._kinds:
            try:
                return self._as(kind, text, Notation(".", None, point_is_usual=True) if type(cell) is Exact else None)
            except InvalidInput:
                raise
            except (ValueError, KeyError, RecursionError):
                continue
        if self._holds_messages:
            return cell
        expected = [*dict.fromkeys(_EXPECTED[kind] for kind in self._kinds), *map(repr, self._choices[:20])]
        raise InvalidInput(f"{text!r:.80} is not {' or '.join(expected)}.")

    def _as(self, kind: str, text: str, notation: Notation | None) -> Json:
        notation = notation or self._notation
        if kind in ("integer", "number", "decimal"):
            number = notation.number(text, whole="number" not in self._kinds and kind == "integer")
            if kind != "integer":
                return float(number) if kind == "number" else str(number)
            if "e" in text.lower() and number.adjusted() >= 11:
                raise InvalidInput(f"{text!r} has lost digits in a spreadsheet. Format the column as text there.")
            if number == int(number):
                return int(number)
        elif kind == "boolean":
            return _TRUTHS[text.casefold()]
        elif kind == "date-time":
            return notation.moment(text).isoformat()
        elif kind == "date":
            if (moment := notation.moment(text)).time() == time():
                return moment.date().isoformat()
        elif kind == "time":
            return time_of_day(text).isoformat()
        elif kind == "uuid":
            return str(UUID(text))
        elif isinstance(value := json.loads(text), list if kind == "array" else dict):
            return value
        raise ValueError(text)


def _trimmed(cell: str) -> str:
    """Spaces around one line are a slip. In several lines, they may be indentation."""
    return str(cell) if "\n" in cell else cell.strip()


def alternatives(schema: dict[str, Any], root: dict[str, Any]) -> Iterator[dict[str, Any]]:
    with suppress(KeyError):
        schema = root["$defs"][schema["$ref"].rpartition("/")[2]]
    if members := schema.get("anyOf") or schema.get("oneOf"):
        for member in members:
            yield from alternatives(member, root)
    else:
        yield schema


def _choices(form: dict[str, Any]) -> list[Json]:
    return [form["const"]] if "const" in form else form.get("enum", [])


def _kind(form: dict[str, Any]) -> str:
    return next((kind for kind in (form.get("format"), form.get("type")) if str(kind) in _EXPECTED), None) or "string"
