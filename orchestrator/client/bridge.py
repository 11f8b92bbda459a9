"""Makes blocking methods out of async ones, on a background loop that the whole process shares.

A blocking class keeps the object that it wraps in `asynchronous`.
"""

import asyncio
import functools
import os
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import Any, Concatenate, ParamSpec, TypeVar

import uvloop

P = ParamSpec("P")
T = TypeVar("T")
Wrapped = TypeVar("Wrapped")
_starting = threading.Lock()


@functools.cache
def _loop_of(process: int) -> asyncio.AbstractEventLoop:
    loop = uvloop.new_event_loop()
    threading.Thread(target=loop.run_forever, name="orchestrator-client", daemon=True).start()
    return loop


def _wait_for(coroutine: Coroutine[Any, Any, T]) -> T:
    with _starting:
        loop = _loop_of(os.getpid())  # a forked child has no thread running its parent's loop
    future = asyncio.run_coroutine_threadsafe(coroutine, loop)
    try:
        return future.result()
    finally:
        future.cancel()


def wrapping(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]], wrap: Callable[[T], Wrapped]
) -> Callable[Concatenate[Any, P], Wrapped]:
    @functools.wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> Wrapped:
        return wrap(_wait_for(method(self.asynchronous, *args, **kwargs)))

    return call


def blocking(method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate[Any, P], T]:
    return wrapping(method, lambda value: value)


def iterating(method: Callable[Concatenate[Any, P], AsyncIterator[T]]) -> Callable[Concatenate[Any, P], Iterator[T]]:
    @functools.wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        items, end = method(self.asynchronous, *args, **kwargs), object()

        async def following() -> Any:
            return await anext(items, end)

        while (item := _wait_for(following())) is not end:  # if it is abandoned, its loop closes the generator
            yield item

    return call
