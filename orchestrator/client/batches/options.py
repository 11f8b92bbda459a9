"""How to read a file, where the file alone does not say."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal

from orchestrator.errors import InvalidInput


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    columns: Mapping[str, str] = field(default_factory=dict)
    """The field for each column whose header is not that field's name."""
    keep: Collection[str] = ()
    """Columns that the graph does not get, and that are copied to the results."""
    decimal: Literal[".", ","] | None = None
    dates: Literal["dmy", "mdy"] | None = None
    delimiter: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InvalidInput(f"decimal is '.' or ',', not {self.decimal!r}.")
        if self.dates not in (None, "dmy", "mdy"):
            raise InvalidInput(f"dates is 'dmy' or 'mdy', not {self.dates!r}.")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n '):
            raise InvalidInput(f"delimiter is one character, such as ';', not {self.delimiter!r}.")
        if isinstance(self.keep, str):
            raise InvalidInput(f"keep is a list of columns, such as [{self.keep!r}].")
