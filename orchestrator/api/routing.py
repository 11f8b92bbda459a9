"""What every route shares: the caller is known before the body is read, and the body is read within limits."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any, TypeVar

import msgspec
from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, Field, model_validator
from starlette.requests import ClientDisconnect

from orchestrator import limits
from orchestrator.api.access import caller_of
from orchestrator.api.problems import Malformed
from orchestrator.errors import LimitExceeded
from orchestrator.graph.values import dumps, loads

BODY_BYTES = limits.INPUT_BYTES + limits.MIB
BODY_VALUES = 1_000_000
"""Parsed, a small value takes some twenty times the room of its text."""
MOST_PER_PAGE = 1000
MOST_SKIPPED = 100_000
_MOST_OPTIONS = 100
_TOO_DEEP = f"The body is nested more than {limits.NESTING} levels deep."

Limit = Annotated[int, Field(ge=1, le=MOST_PER_PAGE)]
Offset = Annotated[int, Field(ge=0, le=MOST_SKIPPED)]
Name = Annotated[str, Field(min_length=1, max_length=limits.NAME_LENGTH)]
Object = dict[str, Any]
Item = TypeVar("Item")
Several = Annotated[list[Item], Field(fail_fast=True)]
"""A report of every bad item would be far larger than the body."""
Few = Annotated[list[Item], Field(fail_fast=True, max_length=_MOST_OPTIONS)]
"""For a list that is gone through again for each item of the reply."""


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _few_options(cls, given: Any) -> Any:
        if isinstance(given, dict) and len(given) > _MOST_OPTIONS:
            raise ValueError(f"there are {len(given):,} options, far more than exist")
        return given


class Json(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return dumps(content)


def parse(body: bytes) -> Any:
    if len(body) > BODY_VALUES and _values_in(body) > BODY_VALUES:
        raise LimitExceeded(f"The body holds more than {BODY_VALUES:,} values. Pass a reference to large data.")
    try:
        parsed = loads(body.decode("utf-8-sig"))
    except RecursionError:
        raise Malformed(_TOO_DEEP) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Malformed(f"The body is not valid JSON in UTF-8: {error}.") from None
    level = [parsed]
    for _ in range(limits.NESTING):
        children = (item.values() if type(item) is dict else item for item in level if type(item) in (dict, list))
        if not (level := [child for group in children for child in group if type(child) in (dict, list)]):
            return parsed
    raise Malformed(_TOO_DEEP)


def _values_in(body: bytes) -> int:
    """Counts without parsing: the commas and opening brackets that stand outside strings."""
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    if (strings := unescaped.count(b'"') // 2) > BODY_VALUES:
        return strings
    structure = b"".join(unescaped.split(b'"')[::2])
    return sum(map(structure.count, b",[{"))


class _BoundedRequest(Request):
    async def load(self) -> None:
        parts, size = [], 0
        limits.check_size("The body", int(self.headers.get("content-length", 0)), BODY_BYTES)
        try:
            async for part in self.stream():
                parts.append(part)
                limits.check_size("The body", size := size + len(part), BODY_BYTES)
        except ClientDisconnect:
            raise Malformed("The body was cut short.") from None
        self._body = b"".join(parts)
        self._json = parse(self._body) if size else None


class _GuardedRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            await caller_of(request)
            if self.body_field:
                request = _BoundedRequest(request.scope, request.receive)
                await request.load()
            return await handle(request)

        return guarded


def guarded_router(tag: str, prefix: str = "") -> APIRouter:
    """Its routes need a key, whether or not they ask who is calling."""
    return APIRouter(prefix=prefix, tags=[tag], route_class=_GuardedRoute, default_response_class=Json)
