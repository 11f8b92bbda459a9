"""Calls user code for many runs, and does not let the slow ones hold up the rest.

The coordinator's loop is a generator that yields each errand. Normally the thread that drives it does the errand too,
which costs no switch between threads. If that thread gets stuck in user code, another one carries the loop on.
"""

import ctypes
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, wait
from functools import partial
from typing import Any, Generic, TypeVar

from orchestrator.runtime.threads import run_in_background

Item = TypeVar("Item")
T = TypeVar("T")
_PATIENCE = 0.1
_HEALTHY_PACE = 20  # items for each spell of patience


class Errand(Generic[Item]):
    """`on_late` is called as each item finishes that the loop did not wait for."""

    def __init__(self, items: Sequence[Item], work: Callable[[Item], None], on_late: Callable[[Item], None]) -> None:
        self._waiting, self.unfinished = deque(items), set(items)
        self._work, self._on_late = work, on_late
        self._lock = threading.Lock()
        self._all_done: threading.Event | None = None
        self._is_claimed = self._abandoned = False
        self._threads: dict[Item, int] = {}

    def work_through(self) -> bool:
        """Returns whether this thread still carries the loop."""
        while (item := self._next()) is not None:
            self._do(item)
        return self._claim()

    def take_over(self) -> set[Item] | None:
        """Gives each item that is left a thread of its own. Returns the late ones, or None if all had finished."""
        self._all_done = threading.Event()
        if not self._claim():
            return None
        while (item := self._next()) is not None:
            run_in_background(partial(self._do, item))
        left = len(self.unfinished) + _HEALTHY_PACE
        while self.unfinished and left - len(self.unfinished) >= _HEALTHY_PACE:
            left = len(self.unfinished)
            self._all_done.wait(_PATIENCE)
        with self._lock:
            self._abandoned = True
            return set(self.unfinished)

    def has_finished(self, item: Item) -> bool:
        return item not in self.unfinished

    def give_up(self, item: Item) -> None:
        """Ends Python code that loops for ever, and would slow every other run. A blocked call is only left behind."""
        with self._lock:
            if thread := self._threads.pop(item, None):
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(SystemExit))

    def _claim(self) -> bool:
        with self._lock:
            was_claimed, self._is_claimed = self._is_claimed, True
        return not was_claimed

    def _next(self) -> Item | None:
        try:
            return self._waiting.popleft()
        except IndexError:
            return None

    def _do(self, item: Item) -> None:
        self._threads[item] = threading.get_ident()
        self._work(item)
        with self._lock:
            if self._threads.pop(item, None) is None:
                raise SystemExit  # ends the thread, which `give_up`'s exception may have yet to reach
            self.unfinished.discard(item)
            late = self._abandoned
            if self._all_done and not self.unfinished:
                self._all_done.set()
        if late:
            self._on_late(item)


Errands = Generator[Errand[Any], Any, T]
"""Each `yield` gives back the items that are late."""


class Relay:
    def __init__(self, loop: Errands[None]) -> None:
        self._loop = loop
        self._errand: Errand[Any] | None = None
        self._ended: Future[None] = Future()

    def run(self) -> None:
        """Watches the thread that carries the loop, until the loop ends."""
        run_in_background(partial(self._carry, None))
        watched, left = None, 0
        while not wait([self._ended], _PATIENCE).done:
            errand = self._errand
            stalled = errand and errand is watched and left - len(errand.unfinished) < _HEALTHY_PACE
            if errand and stalled and (late := errand.take_over()) is not None:
                self._errand = None
                run_in_background(partial(self._carry, late))
            watched, left = errand, len(errand.unfinished) if errand else 0
        self._ended.result()

    def _carry(self, late: set[Any] | None) -> None:
        try:
            while True:
                errand = self._errand = self._loop.send(late)
                if not errand.work_through():
                    return
                self._errand, late = None, set()
        except StopIteration:
            self._ended.set_result(None)
        except Exception as error:
            self._ended.set_exception(error)
