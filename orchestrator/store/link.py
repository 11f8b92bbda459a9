"""A process's link to Redis. Coordinators and heartbeats use the blocking one; clients and nodes the async one."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from redis.exceptions import NoScriptError, ReadOnlyError, RedisError

from orchestrator.settings import Settings
from orchestrator.store.connection import SOCKET_TIMEOUT, connect, connect_async, explain, is_away, packed
from orchestrator.store.keys import Keys
from orchestrator.store.scripts import script

T = TypeVar("T")
RETRY_SECONDS = 0.2


@contextmanager
def honouring_cancel() -> Iterator[None]:
    """redis-py writes through `asyncio.wait_for`, which in Python 3.11 swallows a cancel that comes as it ends."""
    task = asyncio.current_task()
    assert task
    earlier = task.cancelling()
    try:
        yield
    finally:
        if task.cancelling() > earlier:
            raise asyncio.CancelledError


class Link:
    """Raises redis-py's errors; its users decide what a lost reply means."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.url, self.keys = settings, settings.url(), Keys(settings.prefix)
        self.redis: Any = connect(self.url)

    def run(self, name: str, /, **request: Any) -> Any:
        command = script(name).command(self.keys.prefix, request)
        try:
            return self.redis.execute_command(*command)
        except NoScriptError:
            self.redis.script_load(script(name).source)
            return self.redis.execute_command(*command)
        except ReadOnlyError:  # the primary was demoted, and its name may already lead to the new one
            self.redis.connection_pool.disconnect(inuse_connections=False)
            raise


class AsyncLink:
    """Waits for a Redis that has gone away, and sends again. So all that it sends must be safe to replay."""

    def __init__(self, settings: Settings, *, patient: bool = False) -> None:
        self.settings, self.url, self.keys = settings, settings.url(), Keys(settings.prefix)
        self.redis: Any = connect_async(self.url)
        self._patience = float("inf") if patient else 0.0  # a first failure is most likely a wrong address

    async def run(self, name: str, /, **request: Any) -> Any:
        command = script(name).command(self.keys.prefix, request)

        async def send() -> Any:
            try:
                return await self.redis.execute_command(*command)
            except NoScriptError:
                await self.redis.script_load(script(name).source)
                return await self.redis.execute_command(*command)

        return await self.persist(send)

    async def command(self, *words: Any) -> Any:
        return await self.persist(lambda: self.redis.execute_command(*words))

    async def persist(self, send: Callable[[], Awaitable[T]]) -> T:
        if (task := asyncio.current_task()) and task.cancelling():
            await asyncio.sleep(0)  # delivers a pending cancel, such as Ctrl-C's, before a write can swallow it
        since = None
        while True:
            try:
                with honouring_cancel():
                    reply = await send()
            except RedisError as error:
                if isinstance(error, ReadOnlyError):
                    await self.redis.connection_pool.disconnect(inuse_connections=False)
                first, since = since is None, since or time.monotonic()
                may_wait = self._patience and (first or time.monotonic() - since < self._patience)
                if not is_away(error) or not may_wait:
                    raise explain(self.url, error) from None
                await asyncio.sleep(0 if first else RETRY_SECONDS)
            else:
                self._patience = self._patience or self.settings.reconnect or 1e-9
                return reply

    async def close(self) -> None:
        await self.redis.aclose()


class Line:
    """A connection of its own, for one caller on the path between steps. It skips the pool and its two timers."""

    def __init__(self, link: AsyncLink) -> None:
        self._link = link
        self._connection = link.redis.connection_pool.make_connection()
        self._connection.socket_timeout = None

    async def run(self, name: str, /, **request: Any) -> Any:
        try:
            async with asyncio.timeout(SOCKET_TIMEOUT):
                await self._connection.send_packed_command(
                    packed(script(name).command(self._link.keys.prefix, request))
                )
                return await self._connection.read_response()
        except (RedisError, OSError):  # the link knows what to do about each
            await self._connection.disconnect(nowait=True)
        return await self._link.run(name, **request)
