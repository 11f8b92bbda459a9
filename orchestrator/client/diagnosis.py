"""Says why a run is where it is, and what would move it."""

from collections import Counter

from orchestrator.client.session import Session
from orchestrator.engine.records import ENDED, Status
from orchestrator.engine.tasks import list_ids, waiting_interrupts
from orchestrator.store import overview
from orchestrator.store.reading import StoredRun


async def why(session: Session, run_id: str) -> str:
    run = await session.reader.run(run_id, with_work=True)
    return stopped_because(run) or await obstacle(session, run) or _progress(run)


def stopped_because(run: StoredRun) -> str | None:
    run_id, reason = run.spec.id, f" {run.progress.reason}" if run.progress.reason else ""
    if run.status is Status.SUCCEEDED:
        return "It succeeded."
    if run.status is Status.FAILED:
        return f"It failed. {run.progress.failure} Fix the cause, then: orchestrator retry {run_id}"
    if run.status is Status.CANCELLED:
        return f"It was cancelled.{reason} To go on: orchestrator retry {run_id}"
    if run.status is Status.PAUSED and not run.cancelling:
        return f"It is paused.{reason} To go on: orchestrator resume {run_id}"
    if run.status is Status.INTERRUPTED and not run.cancelling:
        waiting = waiting_interrupts(run.tasks)
        asked = f" in {waiting[0].node!r}, which asks {waiting[0].value!r:.200}" if len(waiting) == 1 else ""
        return (
            f"It waits for an answer to {list_ids(waiting)}{asked}. Give it with: orchestrator resume {run_id} ANSWER"
        )
    return None


async def obstacle(session: Session, run: StoredRun) -> str | None:
    """Something that will not clear without a person."""
    if run.status in ENDED:
        return None
    processes = await overview.processes(session.link)
    if not any(process.role == "coordinator" for process in processes):
        return "No coordinator is running. Start one: orchestrator coordinator"
    if run.progress.reason and run.status is Status.RUNNING:
        return run.progress.reason
    served = {pool for process in processes for pool in process.pools}
    for task in run.tasks.values():
        if task.status == "running" and task.pool not in served:
            return (
                f"Node {task.node!r} waits in the pool {task.pool!r}, which has no worker. "
                f"Start one: orchestrator worker --pool {task.pool}"
            )
    return None


def _progress(run: StoredRun) -> str:
    if run.cancelling:
        return "It is being cancelled."
    if run.status is Status.QUEUED and run.in_turn not in (None, run.spec.id):
        return f"Its thread is busy with run {run.in_turn}. It starts when that one has ended."
    if run.status is Status.QUEUED:
        return "It waits to be admitted, behind other runs of the same user and priority."
    states = Counter(
        f"{task.node!r} waits because {task.reason}"
        if task.status == "waiting"
        else f"{task.node!r} is queued or running in the pool {task.pool!r}"
        for task in run.tasks.values()
        if task.status in ("running", "waiting")
    )
    parts = [f"{state} ({count} tasks)" if count > 1 else state for state, count in states.most_common(10)]
    return f"Node {'; '.join(parts)}." if parts else "It is between two steps."
