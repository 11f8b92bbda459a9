"""Ends a process in which some code holds the GIL for good, so that its supervisor can start another.

Its work went to others when its heartbeat stopped, but no Python code in it can act on that. So the kernel keeps
the time. It counts processor time, which a frozen process does not use.
"""

import faulthandler
import os
import signal
import threading
import time

_RESET_SECONDS = 0.5
_disarmed = threading.Lock()


def arm_fuse(lease: float) -> None:
    seconds = max(2 * lease, 2 * _RESET_SECONDS * (os.cpu_count() or 1))  # more than all cores use between two resets
    faulthandler.register(signal.SIGVTALRM, chain=True)  # logs where each thread was; then the signal kills
    threading.Thread(target=_keep_resetting, args=(seconds,), name="fuse", daemon=True).start()


def disarm_fuse() -> None:
    """For good. The timer would outlive an `exec`."""
    _disarmed.acquire()
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _keep_resetting(seconds: float) -> None:
    while True:
        with _disarmed:
            signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
        time.sleep(_RESET_SECONDS)
