"""A process's limit on open files, which is often only 1,024. Each stream and each model call in flight holds one."""

import resource
from contextlib import suppress


def allow_open_files(wanted: int = 65_536) -> None:
    """As far as the system permits. It never lowers the limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    permitted = wanted if hard == resource.RLIM_INFINITY else min(hard, wanted)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, permitted), hard))
