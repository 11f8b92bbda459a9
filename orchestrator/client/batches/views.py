"""What a batch tells about itself."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum

from orchestrator.engine.records import Failure, Status
from orchestrator.store.batches import StoredBatch
from orchestrator.store.spend import Budget

DELETED = "deleted"
_COUNTED = (*(status.value for status in Status if status is not Status.CANCELLING), DELETED)


class BatchStatus(StrEnum):
    RUNNING = "running"
    PAUSING = "pausing"
    """No more runs start, and those that had started are finishing."""
    CANCELLING = "cancelling"
    PAUSED = "paused"
    WAITING = "waiting"
    """All that is left is runs that wait for a person."""
    PARTIAL = "partial"
    """Its runs have ended, but some rows have none: it is a sample, or its submission was cut short."""
    FINISHED = "finished"
    """Every row's run has ended, in whatever way."""
    CANCELLED = "cancelled"


MOVING = frozenset({BatchStatus.RUNNING, BatchStatus.PAUSING, BatchStatus.CANCELLING})


@dataclass(frozen=True, slots=True)
class Projection:
    """The whole batch, if the rest is like the runs that have ended."""

    usd: float | None
    tokens: int
    seconds_left: float
    """At the rate so far."""
    seconds_left_at_best: float
    """If runs stay as quick with a full window, which a model's limits may not allow."""


@dataclass(frozen=True, slots=True)
class BatchInfo:
    id: str
    graph: str
    name: str | None
    user_id: str | None
    created_at: datetime
    status: BatchStatus
    paused_by: str | None
    """request, budget or failures."""
    reason: str | None
    total: int
    submitted: int
    ended: int
    counts: dict[str, int]
    """Runs by status."""
    window: int
    seconds: float
    """For which it has had runs in progress."""
    rate: float | None
    """Runs that succeeded or failed, per second."""
    spent_usd: float | None
    """None once a call had no known price."""
    spent_tokens: int
    budget_usd: float | None
    budget_tokens: int | None
    projection: Projection | None
    """None until a run has succeeded."""

    @classmethod
    def of(cls, batch: StoredBatch, budget: Budget) -> "BatchInfo":
        record, counts = batch.record, {status: batch.number(status) for status in _COUNTED}
        status, completions = status_of(batch), batch.number("completions")
        is_held = status in (BatchStatus.PAUSING, BatchStatus.PAUSED)
        ended = sum(counts[status] for status in ("succeeded", "failed", "cancelled", DELETED))
        rate = completions / batch.busy_seconds if completions and batch.busy_seconds else None
        usd, window, projection = None if budget.unpriced_calls else budget.spent_usd, batch.number("window"), None
        if rate and counts["succeeded"]:
            left = record.total - ended
            scale = 1 + left / (ended - counts["cancelled"])
            one_wave = batch.busy_seconds / math.ceil(completions / window)
            at_best = min(left / rate, one_wave * math.ceil(left / window))
            projection = Projection(usd and usd * scale, round(budget.spent_tokens * scale), left / rate, at_best)
        return cls(
            id=record.id,
            graph=record.graph,
            name=record.name,
            user_id=record.user_id,
            created_at=datetime.fromtimestamp(record.created_at, UTC),
            status=status,
            paused_by=batch.fields["held"] if is_held else None,
            reason=batch.fields["reason"] if is_held else None,
            total=record.total,
            submitted=batch.submitted,
            ended=ended,
            counts=counts,
            window=window,
            seconds=batch.busy_seconds,
            rate=rate,
            spent_usd=usd,
            spent_tokens=budget.spent_tokens,
            budget_usd=budget.usd,
            budget_tokens=budget.tokens,
            projection=projection,
        )


@dataclass(frozen=True, slots=True)
class ErrorGroup:
    """Runs that failed with one cause."""

    count: int
    error: Failure
    """That of the first row."""
    rows: list[int]
    """The first few, with their runs in `run_ids`."""
    run_ids: list[str]


def status_of(batch: StoredBatch) -> BatchStatus:
    if "cancelling" in batch.fields:
        return BatchStatus.CANCELLING
    is_held = "held" in batch.fields and bool(batch.number("queued") or batch.number("paused"))
    if batch.active or batch.number("running"):
        return BatchStatus.PAUSING if is_held else BatchStatus.RUNNING
    if is_held:
        return BatchStatus.PAUSED
    if batch.number("queued"):  # behind another run on its thread
        return BatchStatus.RUNNING
    if batch.number("interrupted") or batch.number("paused"):
        return BatchStatus.WAITING
    is_whole = batch.submitted == batch.record.total
    if "was_cancelled" in batch.fields and (batch.number("cancelled") or not is_whole):
        return BatchStatus.CANCELLED
    return BatchStatus.FINISHED if is_whole else BatchStatus.PARTIAL
