"""Notices changes to a few known files."""

import time
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path


class Watch:
    def __init__(self, paths: Iterable[Path], since: float) -> None:
        """A file written after `since` counts as changed, as it may have been read before that."""
        self._stamps = {path: _stamp(path) for path in paths}
        self._missed = [
            path for path, stamp in self._stamps.items() if path.is_file() and since < stamp[0] <= time.time()
        ]

    def changed(self) -> list[Path]:
        paths = self._missed or [path for path, stamp in self._stamps.items() if _stamp(path) != stamp]
        for path in paths:
            if path.suffix == ".py":  # Python trusts its cache after an edit of the same size within the same second
                with suppress(OSError):
                    Path(cache_from_source(str(path))).unlink()
        return paths


def _stamp(path: Path) -> tuple[float, int]:
    try:
        found = path.stat()
    except OSError:
        return 0, 0
    return found.st_mtime, found.st_size
