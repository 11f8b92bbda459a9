"""Responses that last as long as a run does."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import aclosing, suppress
from typing import Any, TypeVar

from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from orchestrator.api.access import authenticate
from orchestrator.api.problems import Unauthenticated, describe
from orchestrator.client import AsyncRun, Event
from orchestrator.engine.records import MOVING
from orchestrator.errors import OrchestratorError, Unavailable
from orchestrator.graph.values import dumps

T = TypeVar("T")
HEARTBEAT_SECONDS = 5.0
_RETRY_SECONDS = 0.5
_TURN_SECONDS = 0.005


def sse(event: str, data: Any, event_id: object = None) -> bytes:
    head = f"event: {' '.join(event.splitlines())}\n" + ("" if event_id is None else f"id: {event_id}\n")
    return b"%bdata: %b\n\n" % (head.encode(), dumps(data))


async def patiently(read: Callable[[], Awaitable[T]]) -> T:
    """Once a response has begun it is too late for a 503, so it waits for Redis."""
    while True:
        with suppress(Unavailable):
            return await read()
        await asyncio.sleep(_RETRY_SECONDS)


async def follow(run: AsyncRun, after: int = 0, types: Collection[str] | None = None) -> AsyncIterator[Event]:
    """A run's events until it stops, through any outage."""
    while True:
        with suppress(Unavailable):
            async for event in run.events(after, types=types):
                after = event.seq
                yield event
            return
        await asyncio.sleep(_RETRY_SECONDS)


async def until_revoked(connection: HTTPConnection) -> None:
    with suppress(Unauthenticated):
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            with suppress(Unavailable):
                await authenticate(connection)


async def first_of(*work: Awaitable[T]) -> T:
    """What the first to finish returns. The others are cancelled."""
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return next(task for task in tasks if task in done).result()
    finally:
        for task in tasks:
            task.cancel()


class Streamed(Response):
    """A chunk is made only when the socket has taken the last one, so a slow reader costs no memory."""

    media_type = "text/event-stream"
    heartbeat = b": heartbeat\n\n"

    def __init__(
        self,
        chunks: AsyncGenerator[bytes, None],
        headers: Mapping[str, str] | None = None,
        *,
        cancel_on_disconnect: AsyncRun | None = None,
        status_code: int = 200,
    ) -> None:
        self.status_code, self.background = status_code, None
        self.init_headers({"Cache-Control": "no-store", "X-Accel-Buffering": "no", **(headers or {})})
        self._chunks, self._dependent = chunks, cancel_on_disconnect

    def failure(self, error: dict[str, str]) -> bytes:
        return sse("error", error)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def write(chunk: bytes, more: bool = True) -> None:
            await send({"type": "http.response.body", "body": chunk, "more_body": more})

        async def pump() -> bytes:
            rested = time.monotonic()
            try:
                async with aclosing(self._chunks) as chunks:
                    async for chunk in chunks:
                        await write(chunk)
                        if time.monotonic() - rested > _TURN_SECONDS:  # a long replay must not hold up the others
                            await asyncio.sleep(0)
                            rested = time.monotonic()
            except OrchestratorError as error:
                return self.failure({"error": type(error).__name__, "message": describe(error)[1]})
            return b""

        async def disconnected() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        async def revoked() -> bytes:
            await until_revoked(HTTPConnection(scope))
            return self.failure({"error": Unauthenticated.__name__, "message": "The key is no longer in force."})

        async def beat() -> None:
            while True:
                await asyncio.sleep(HEARTBEAT_SECONDS)
                await write(self.heartbeat)

        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        if (last := await first_of(pump(), disconnected(), revoked(), beat())) is not None:
            await write(last, more=False)
        elif run := self._dependent:
            with suppress(OrchestratorError):
                if await run.status() in MOVING:  # a reader may well leave once it has seen an interrupt
                    await run.cancel()


class SlowJson(Streamed):
    """One JSON value. Until it is ready, white space keeps the connection open."""

    media_type = "application/json"
    heartbeat = b"\n"

    def failure(self, error: dict[str, str]) -> bytes:
        return dumps({"__error__": error})
