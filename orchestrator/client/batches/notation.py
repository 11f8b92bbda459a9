"""Numbers and dates as people write them. A spelling with two readings is refused, never guessed."""

import re
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal

from orchestrator.errors import InvalidInput

_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?")
_THOUSAND_OR_FRACTION = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,'’\s])(?:\d{2,3}\1)*\d{3}(?!\d)")
_NUMERIC_DATE = re.compile(r"(\d{1,4})([./-]) ?(\d{1,2})\2 ?(\d{1,4})")
_CLOCK = re.compile(r"(?:^|T|,?\s+)(\d{1,2})(:\d\d(?::\d\d(?:[.,]\d+)?)?)\s*([AP]M)?\s*(Z|UTC|[+-][\d:]+)?$", re.I)
_OTHER_SIGNS = str.maketrans("−－．０１２３４５６７８９", "--.0123456789")
_SPELLED_DATES = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


class Ambiguous(InvalidInput):
    """A value has two readings."""


class Notation:
    """One column's. It remembers what the column has shown, since a later cell may cast doubt on an earlier one."""

    def __init__(self, decimal: str | None, dates: str | None, *, point_is_usual: bool) -> None:
        self._decimal, self._dates, self._point_is_usual = decimal, dates, point_is_usual
        self._read_as_fraction: str | None = None
        self._has_decimal_comma = False

    def number(self, text: str, *, whole: bool) -> Decimal:
        digits = text.translate(_OTHER_SIGNS)
        mark = self._decimal or self._decimal_mark(digits, whole)
        if (grouped := _GROUPED.match(digits)) and grouped[1] != mark:
            digits = grouped[0].replace(grouped[1], "") + digits[grouped.end() :]
        if ("." if mark == "," else ",") in digits or not _PLAIN.fullmatch(digits := digits.replace(mark, ".")):
            raise ValueError(text)
        self._has_decimal_comma |= mark == ","
        if self._has_decimal_comma and self._read_as_fraction:
            doubtful, self._read_as_fraction = self._read_as_fraction, None
            raise _ambiguous_number(doubtful, "This column also has decimal commas, so ")
        return Decimal(digits)

    def _decimal_mark(self, text: str, whole: bool) -> str:
        if doubtful := _THOUSAND_OR_FRACTION.fullmatch(text):
            if doubtful[1] == "," or whole or not self._point_is_usual:
                raise _ambiguous_number(text)
            self._read_as_fraction = text
        marks = re.findall(r"[.,]", text) or ["."]
        is_repeated = marks.count(marks[-1]) > 1
        return {".": ",", ",": "."}[marks[-1]] if is_repeated else marks[-1]

    def moment(self, text: str) -> datetime:
        if clock := _CLOCK.search(text):
            return datetime.combine(self._day(text[: clock.start()]), time_of_day(clock[0]))
        return datetime.combine(self._day(text), time())

    def _day(self, text: str) -> date:
        if not (parts := _NUMERIC_DATE.fullmatch(text)):
            words = " ".join(re.split(r"[\s,./-]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text)))
            for spelling in _SPELLED_DATES:
                with suppress(ValueError):
                    return datetime.strptime(words, spelling).date()
            return date.fromisoformat(text)
        first, second, last = int(parts[1]), int(parts[3]), int(parts[4])
        if len(parts[1]) == 4:
            return date(first, second, last)
        if len(parts[4]) != 4:
            raise Ambiguous(f"{text!r} does not have a year of four digits. Write it as YYYY-MM-DD.")
        if self._dates is None and first != second and max(first, second) <= 12:
            raise Ambiguous(
                f"{text!r} is {date(last, second, first):%d %B} or {date(last, first, second):%d %B}. "
                "Say which with --dates dmy or --dates mdy, or write it as YYYY-MM-DD."
            )
        day_first = self._dates == "dmy" if self._dates else first > 12
        return date(last, second, first) if day_first else date(last, first, second)


def time_of_day(text: str) -> time:
    if not (clock := _CLOCK.fullmatch(text)):
        raise ValueError(text)
    hour, half, zone = int(clock[1]), (clock[3] or "").upper(), (clock[4] or "").upper().replace("UTC", "Z")
    if half:
        if not 1 <= hour <= 12:
            raise ValueError(text)
        hour = hour % 12 + (12 if half == "PM" else 0)
    return time.fromisoformat(f"{hour:02}{clock[2]}{zone}")


def _ambiguous_number(text: str, because: str = "") -> Ambiguous:
    return Ambiguous(
        f"{because}{text!r} is {re.sub('[.,]', '', text)} or a fraction. "
        "Name the file's decimal mark with --decimal . or --decimal ,"
    )
