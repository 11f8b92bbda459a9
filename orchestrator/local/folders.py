"""Folders that belong to one user, and to one process at a time."""

import fcntl
import time
from pathlib import Path
from typing import IO

from orchestrator.errors import SetupError

# A holder that was just killed needs a moment to go.
_PATIENCE = 1.0


def claim(lock_path: Path, refusal: str | None = None) -> IO[bytes]:
    """Lock `lock_path` until the returned file is closed or its holders die, creating its folder.

    If someone else holds it, raise `refusal`, or wait when there is none.
    """
    try:
        lock_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = lock_path.open("ab")
    except OSError as error:
        raise SetupError(f"Cannot write to {lock_path.parent}: {error.strerror}.") from None
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return lock
        except BlockingIOError:
            if refusal and time.monotonic() > deadline:
                lock.close()
                raise SetupError(refusal) from None
            time.sleep(0.05)
