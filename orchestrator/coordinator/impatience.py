"""Calls user code for many runs, and does not let the slow ones hold up the rest."""

import ctypes
import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Generic, TypeVar

from orchestrator.runtime.threads import run_in_background

Item = TypeVar("Item")
_PATIENCE = 0.1
_HEALTHY_PACE = 20  # items for each spell of patience


class Errand(Generic[Item]):
    """Works through the items on one other thread. If that stalls, each item that is left gets a thread of its own."""

    def __init__(self, items: Sequence[Item], work: Callable[[Item], None], on_late: Callable[[Item], None]) -> None:
        self._waiting, self._unfinished = deque(items), set(items)
        self._work, self._on_late = work, on_late
        self._lock = threading.Lock()
        self._all_done = threading.Lock()
        self._all_done.acquire()
        self._abandoned = False
        self._threads: dict[Item, int] = {}

    def run(self) -> set[Item]:
        """Returns the items that are still being worked on. `on_late` is called as each of those finishes."""
        run_in_background(self._work_through)
        left = len(self._unfinished)
        while not self._all_done.acquire(timeout=_PATIENCE):
            stalled, left = left - len(self._unfinished) < _HEALTHY_PACE, len(self._unfinished)
            if stalled and not self._spread_out():
                break
        with self._lock:
            self._abandoned = True
            return set(self._unfinished)

    def has_finished(self, item: Item) -> bool:
        return item not in self._unfinished

    def give_up(self, item: Item) -> None:
        """Ends Python code that loops for ever, and would slow every other run. A blocked call is only left behind."""
        with self._lock:
            if thread := self._threads.pop(item, None):
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(SystemExit))

    def _spread_out(self) -> bool:
        spread = False
        while (item := self._next()) is not None:
            run_in_background(partial(self._do, item))
            spread = True
        return spread

    def _next(self) -> Item | None:
        try:
            return self._waiting.popleft()
        except IndexError:
            return None

    def _work_through(self) -> None:
        while (item := self._next()) is not None:
            self._do(item)

    def _do(self, item: Item) -> None:
        self._threads[item] = threading.get_ident()
        self._work(item)
        with self._lock:
            if self._threads.pop(item, None) is None:
                raise SystemExit  # ends the thread, which `give_up`'s exception may have yet to reach
            self._unfinished.discard(item)
            late = self._abandoned
            if not self._unfinished:
                self._all_done.release()
        if late:
            self._on_late(item)
