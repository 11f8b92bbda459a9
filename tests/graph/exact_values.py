"""Values that must reach the next node exactly, and values that must be refused. The cluster's tests use them too."""

import dataclasses
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from enum import Enum
from typing import Any, TypedDict
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic import BaseModel, Field, SecretStr, create_model


class Colour(Enum):
    RED = 1
    GREEN = "green"


class Line(BaseModel):
    price: Decimal
    colour: Colour


class DiscountedLine(Line):
    discount: int


class Order(BaseModel):
    lines: list[Line]
    placed: datetime = Field(alias="placedAt")


class Hidden(BaseModel):
    token: str = Field("", exclude=True)


@dataclasses.dataclass
class Point:
    x: float
    day: date


NOON = datetime(2024, 2, 29, 12, 0, 0, 123456, UTC)
LINE = Line(price=Decimal("0.10"), colour=Colour.GREEN)
EXACT = {
    "money": (Decimal, Decimal("12345678901234567890.1234567890123456789000")),
    "moment": (datetime, NOON.astimezone(timezone(timedelta(hours=8)))),
    "naive": (datetime | None, NOON.replace(tzinfo=None)),
    "span": (timedelta, timedelta(days=3, microseconds=1)),
    "big": (int, 2**200 + 1),
    "colour": (Colour, Colour.RED),
    "order": (Order, Order(lines=[LINE], placedAt=NOON)),
    "point": (Point, Point(0.1 + 0.2, date(2024, 1, 1))),
    "chinese": (str, "北京今天天气怎么样？🌧\x00\u2028"),
    "pair": (tuple[int, str], (1, "1")),
    "by_number": (dict[int, UUID], {1: UUID(int=5)}),
    "tags": (frozenset[str], frozenset({"only"})),
    "untyped": (Any, {"a": [1, 1.0, True, None, -(10**30), 5e-324], "": {}, "list": []}),
}
VALUES = {name: value for name, (_, value) in EXACT.items()}
REFUSED = {
    "decimal_in_any": (Any, Decimal("1.5")),
    "model_in_dict": (dict, {"line": LINE}),
    "tuple_in_list": (list, [(1, 2)]),
    "number_key": (dict, {1: "one"}),
    "not_a_number": (float, float("nan")),
    "surrogate": (str, "\ud800"),
    "function": (Any, print),
    "wrong_type": (int, "3"),
    "secret": (SecretStr, SecretStr("hunter2")),
    "excluded": (Hidden, Hidden(token="t")),
    "subclass": (Line, DiscountedLine(price=Decimal(1), colour=Colour.RED, discount=5)),
    "undeclared_key": (Line, {"price": "1", "colour": 1, "size": "L"}),
    "named_zone": (datetime, NOON.astimezone(ZoneInfo("Europe/Rome"))),
}

_TYPES = {name: kind for name, (kind, _) in EXACT.items()} | {"seen": str}
STATE_CLASSES = {
    "typeddict": TypedDict("AsTypedDict", _TYPES, total=False),
    "pydantic": create_model("AsModel", **{name: (kind | None, None) for name, kind in _TYPES.items()}),
    "dataclass": dataclasses.make_dataclass("AsDataclass", [(name, kind, None) for name, kind in _TYPES.items()]),
}
Refusing = TypedDict("Refusing", {name: kind for name, (kind, _) in REFUSED.items()} | {"pick": str}, total=False)


def spelled_out(values):
    """Unlike ==, this tells 1 from True, and 0.10 from 0.1. Pydantic has its own class for a fixed offset."""
    text = repr([values[name].isoformat() if name == "moment" else values[name] for name in EXACT])
    return text.replace("TzInfo(0)", "UTC").replace("TzInfo(UTC)", "UTC").replace("datetime.timezone.utc", "UTC")


def describe(state):
    return {"seen": spelled_out(state if isinstance(state, dict) else vars(state))}


def write_refused(state):
    return {state["pick"]: REFUSED[state["pick"]][1]}
