"""Identifiers. They are random, since a Redis failover would make a counter repeat itself."""

import hashlib
import os
import random
import re
import time
import zlib

PARTITIONS = "0123456789abcdef"
"""A run's id ends with its partition, so anything that ends with a run id can be routed."""

_INTERRUPT_ID = re.compile(r"[0-9a-f]{32}")
_random = random.Random()  # not the shared generator, which user code may seed
os.register_at_fork(after_in_child=_random.seed)


def token() -> str:
    return f"{_random.getrandbits(64):016x}"


def new_thread_id() -> str:
    return _uuid("4", _random.getrandbits(60))


def new_run_id(thread_id: str) -> str:
    return new_thread_id()[:-1] + PARTITIONS[zlib.crc32(thread_id.encode()) % len(PARTITIONS)]


def new_checkpoint_id(parent: str) -> str:
    """A version 7 UUID that sorts after its parent, even if this host's clock is behind."""
    moment = time.time_ns() * 4096 // 1_000_000
    return _uuid("7", max(moment, _moment(parent) + 1) if parent else moment)


def checkpoint_time(checkpoint_id: str) -> float:
    return _moment(checkpoint_id) / 4_096_000


def new_ticket(run_id: str) -> str:
    """Names one attempt of one task. It is the Celery task's id and the fencing token."""
    return f"{_random.getrandbits(64):016x}:{run_id}"


def run_of(ticket: str) -> str:
    return ticket.partition(":")[2]


def digest(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=16).hexdigest()


def is_interrupt_id(text: object) -> bool:
    return isinstance(text, str) and bool(_INTERRUPT_ID.fullmatch(text))


def _uuid(version: str, high: int) -> str:
    digits = f"{high:015x}{_random.getrandbits(62) | 1 << 63:016x}"
    return f"{digits[:8]}-{digits[8:12]}-{version}{digits[12:15]}-{digits[15:19]}-{digits[19:]}"


def _moment(checkpoint_id: str) -> int:
    return int(checkpoint_id[:8] + checkpoint_id[9:13] + checkpoint_id[15:18], 16)
