"""Threads for plain functions."""

import asyncio
import contextvars
import os
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")
_IDLE_SECONDS = 30
_idle: list["queue.SimpleQueue[Callable[[], None]]"] = []
os.register_at_fork(after_in_child=_idle.clear)


async def in_thread(function: Callable[[], T]) -> T:
    """Unlike with an executor, a function that never returns neither uses up a bounded pool nor blocks exit."""
    loop, context = asyncio.get_running_loop(), contextvars.copy_context()
    future: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()

    def work() -> None:
        outcome: tuple[Any, BaseException | None]
        try:
            outcome = context.run(function), None
        except BaseException as error:
            outcome = None, error
        with suppress(RuntimeError):  # the loop closed meanwhile
            loop.call_soon_threadsafe(lambda: None if future.done() else future.set_result(outcome))

    run_in_background(work)
    value, error = await future
    if error:
        raise error
    return value  # type: ignore[no-any-return]


def run_in_background(work: Callable[[], None]) -> None:
    try:
        _idle.pop().put(work)
    except IndexError:
        inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        inbox.put(work)
        threading.Thread(target=_serve, args=(inbox,), name="function", daemon=True).start()


def _serve(inbox: "queue.SimpleQueue[Callable[[], None]]") -> None:
    while True:
        try:
            inbox.get(timeout=_IDLE_SECONDS)()
            _idle.append(inbox)
        except queue.Empty:
            with suppress(ValueError):  # someone has just picked this thread
                _idle.remove(inbox)
                return
