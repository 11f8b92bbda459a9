"""Runs a node in a child process: because it must be killable, or because it is suspected of killing workers."""

import asyncio
import time
from collections.abc import Callable

from orchestrator.engine.ledger import now_ms
from orchestrator.engine.messages import Assignment, Outcome
from orchestrator.graph.spec import Node
from orchestrator.runtime.attempt import failed, timed_out

from .children import Child, Children, ProcessCrashed

KILLABLE_POOL = "cpu"
CHILDREN_FOR_SUSPECTS = 8
_LOSSES_BEFORE_SUSPICION = 2
# A task that kills workers takes thousands of neighbours with it. Groups that shrink with each crash clear those
# quickly, and leave it alone in the end.
_GROUP_SIZES = {2: 256, 3: 16}
_LOOK_SECONDS = 0.25


def needs_child(assignment: Assignment) -> bool:
    return assignment.losses >= _LOSSES_BEFORE_SUSPICION or assignment.pool == KILLABLE_POOL


class IsolatedAttempt:
    def __init__(self, assignment: Assignment, node: Node, children: Children, worker_id: str) -> None:
        self.assignment, self.node, self._children, self._worker_id = assignment, node, children, worker_id
        self._group_size = 1 if assignment.pool == KILLABLE_POOL else _GROUP_SIZES.get(assignment.losses, 1)

    def start(self, on_outcome: Callable[[Outcome], None]) -> None:
        def finish(task: "asyncio.Task[Outcome]") -> None:
            on_outcome(Outcome(self.assignment.ticket, "released") if task.cancelled() else task.result())

        self._task = asyncio.create_task(self._run())
        self._task.add_done_callback(finish)

    def stop(self) -> None:
        self._task.cancel()

    async def _run(self) -> Outcome:
        try:
            child = await self._children.lend(self._group_size)
        except OSError as error:
            return self._postponed(str(error))
        try:
            return await self._run_in(child) if await child.is_ready() else self._postponed(f"it {child.death}")
        finally:
            child.stop(self.assignment.ticket)
            self._children.take_back(child)

    async def _run_in(self, child: Child) -> Outcome:
        started_at, began, alone = now_ms(), time.monotonic(), self._group_size == 1
        reported = child.start(self._worker_id, self.assignment)
        # The child times the node itself. Silence means code that holds the GIL or blocks its loop.
        patience = self.node.timeout and self.node.timeout + 0.5 if alone else self._children.settings.lease
        pulses, silence, was_stuck = child.pulses, 0.0, False
        while not (await asyncio.wait([reported], timeout=_LOOK_SECONDS))[0]:
            pulses, silence = child.pulses, silence + _LOOK_SECONDS if pulses == child.pulses else 0
            if patience and silence > patience:
                was_stuck = True
                child.kill()
        if outcome := reported.result():
            child.is_spoiled |= outcome.kind in ("failed", "released")
            return outcome
        if not alone:
            return Outcome(self.assignment.ticket, "lost")
        why = "" if self.assignment.pool == KILLABLE_POOL else " It was isolated because it keeps killing workers."
        crash = ProcessCrashed(f"The process that ran only this node {child.death}.{why}")
        outcome = failed(self.assignment, self.node, timed_out(self.node) if was_stuck else crash)
        outcome.started_at, outcome.seconds, outcome.journalled = started_at, time.monotonic() - began, True
        return outcome

    def _postponed(self, cause: str) -> Outcome:
        reason = f"its worker could not start a process: {cause}"
        return Outcome(self.assignment.ticket, "parked", delay=2, reason=reason)
