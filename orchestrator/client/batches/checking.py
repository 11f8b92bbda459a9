"""Checks every row before any run exists, and sets the rows aside on disk until they are submitted."""

import asyncio
import hashlib
import time
from collections.abc import Iterable, Iterator
from typing import IO, Any

import msgspec

from orchestrator import limits
from orchestrator.client.batches.columns import BadRow, Row
from orchestrator.client.inputs import InputRules, encoded
from orchestrator.errors import InvalidInput, OrchestratorError
from orchestrator.graph.state import as_json
from orchestrator.graph.values import Values, loads

_PROBLEMS_SHOWN = 10
_SLICE_SECONDS = 0.01  # between turns for whatever else runs on the loop
_sorted_json = msgspec.json.Encoder(order="sorted").encode


def numbered(inputs: Iterable[Any]) -> Iterator[Row]:
    return (Row(f"input {number}", given, {}) for number, given in enumerate(inputs, 1))


class CheckedRows:
    """What was checked is what is submitted, even if the file changes meanwhile or the source can be read only once."""

    def __init__(self, rules: InputRules, spool: IO[bytes]) -> None:
        self.count = 0
        self.digest = hashlib.blake2b(digest_size=16)
        self._rules, self._spool = rules, spool
        self._problems: list[str] = []

    async def take(self, rows: Iterator[Row | BadRow], source: str) -> None:
        try:
            while self._take_some(rows):
                await asyncio.sleep(0)
        except InvalidInput as error:
            self._problems.append(str(error))
        if not self.count and not self._problems:
            self._problems.append("There are no rows.")
        if problems := self._problems:
            more = ["There are more."] if len(problems) > _PROBLEMS_SHOWN else []
            lines = [f"{source} cannot be used, and no run was started.", *problems[:_PROBLEMS_SHOWN], *more]
            raise InvalidInput("\n  ".join(lines))

    def __iter__(self) -> Iterator[tuple[int, Values, Values]]:
        """Each row's number, input and kept columns."""
        self._spool.seek(0)
        for number, line in enumerate(self._spool, 1):
            values, kept = loads(line)
            yield number, values, kept

    def _take_some(self, rows: Iterator[Row | BadRow]) -> bool:
        """Whether there may be more."""
        until = time.monotonic() + _SLICE_SECONDS
        for row in rows:
            if problem := row.problem if isinstance(row, BadRow) else self._add(row):
                self._problems.append(f"{row.place[0].upper()}{row.place[1:]}: {problem}")
            if len(self._problems) > _PROBLEMS_SHOWN:
                break
            if time.monotonic() > until:
                return True
        return False

    def _add(self, row: Row) -> str | None:
        try:
            values, kept = self._rules.check(row.values, starts_thread=True), as_json("The kept columns", row.kept)
            line = encoded("The row", [values, kept], limits.INPUT_BYTES)
        except OrchestratorError as error:
            return str(error)
        self._spool.write(line + b"\n")
        self.digest.update(_sorted_json([values, kept]))
        self.count += 1
        return None
