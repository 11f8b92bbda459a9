"""Reads a batch's results in input order, a page at a time."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from orchestrator.client.batches.views import DELETED
from orchestrator.client.diagnosis import stopped_because
from orchestrator.client.session import Session
from orchestrator.engine.records import Status
from orchestrator.graph.values import loads
from orchestrator.store import batches
from orchestrator.store.reading import StoredRun

_PAGE = 128


async def read_results(session: Session, batch_id: str, after: int) -> AsyncIterator[dict[str, Any]]:
    while page := await batches.rows(session.link, batch_id, after, _PAGE):
        runs = await session.reader.many([stored.run_id for stored in page], with_work=True)
        outcomes = await asyncio.gather(*(_outcome(session, run) for run in runs))
        for stored, run, outcome in zip(page, runs, outcomes, strict=True):
            kept = {"kept": loads(stored.kept)} if stored.kept else {}
            given = loads(stored.input or b"null")
            yield {"row": stored.row, **kept, "input": given, **outcome, "run_id": run and run.spec.id}
        after = page[-1].row


async def _outcome(session: Session, run: StoredRun | None) -> dict[str, Any]:
    if run is None:
        return {"status": DELETED, "error": "Its run was deleted."}
    status, progress = run.shown_status.value, run.progress
    if run.status is Status.FAILED:
        return {"status": status, "error": str(progress.failure)}
    if run.status is not Status.SUCCEEDED or progress.cursor is None:
        return {"status": status, "error": stopped_because(run) or "It has not ended."}
    values = (await session.reader.position(run.spec.thread_id, progress.cursor.head)).values
    shown = values if progress.output_fields is None else progress.output_fields
    return {"status": status, "output": {name: values[name] for name in shown if name in values}}
