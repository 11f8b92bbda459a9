"""Hard limits. Each is far above real use, and keeps one run from exhausting a process that others share."""

from orchestrator.errors import LimitExceeded

MIB = 1024 * 1024

INPUT_BYTES = 16 * MIB
UPDATE_BYTES = 16 * MIB
"""For one node's result, one journal entry, one event or one answer."""
STATE_BYTES = 64 * MIB
METADATA_BYTES = 64 * 1024
NESTING = 100
FAN_OUT = 100_000
SUBGRAPH_DEPTH = 50
NAME_LENGTH = 256


def check_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise LimitExceeded(
            f"{what} is {size:,} bytes, over the limit of {limit:,}. Keep large data elsewhere and pass a reference."
        )
