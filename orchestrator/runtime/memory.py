"""Garbage collection in a long-lived process."""

import gc

_ALLOCATIONS_PER_COLLECTION = 20_000


def calm_garbage_collector() -> None:
    """What is loaded by now stays, so collections need not visit it; and one batch should not set off dozens."""
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION, 5, 5)
