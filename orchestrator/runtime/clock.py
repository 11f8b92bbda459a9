"""Time as an event loop's tasks could use it."""

import asyncio
import time

_TICK = 0.1
_STALL = 0.3


class LoopClock:
    """Stands still while something blocks the loop, so that one node's blocking never times out its neighbours."""

    def __init__(self) -> None:
        self._stalled = 0.0
        self._last_tick = time.monotonic()
        self._loop = asyncio.get_running_loop()
        self._ticker: asyncio.TimerHandle | None = None

    def now(self) -> float:
        if self._ticker is None:
            self._last_tick = time.monotonic()
            self._tick()
        moment = time.monotonic()
        if moment - self._last_tick > _STALL:
            self._stalled += moment - self._last_tick
        self._last_tick = moment
        return moment - self._stalled

    def stalled_for(self) -> float:
        """From any thread: for how long the loop has not turned."""
        return time.monotonic() - self._last_tick if self._ticker else 0.0

    def stop(self) -> None:
        if self._ticker:
            self._ticker.cancel()
            self._ticker = None

    def _tick(self) -> None:
        self._ticker = self._loop.call_later(_TICK, self._tick)
        self.now()
