"""Drives the engine on the current event loop: what the coordinator and the workers do, with nothing stored."""

import asyncio
from collections.abc import Callable
from typing import Any

from orchestrator.engine.config import Config
from orchestrator.engine.ledger import Changes
from orchestrator.engine.messages import Assignment, Cancel, Message, Outcome, Wake
from orchestrator.engine.records import MOVING, Event
from orchestrator.engine.run import Run
from orchestrator.graph.spec import Graph
from orchestrator.graph.values import Values
from orchestrator.llm.metering import Permit, Plan, Unmetered
from orchestrator.runtime.attempt import Attempt
from orchestrator.runtime.environment import Environment, OpenEnvironment

Journals = dict[str, dict[str, bytes]]


class _NoCache:
    async def get(self, key: str) -> Any | None:
        return None

    async def set(self, key: str, value: Any, seconds: float) -> None:
        return None


class Driver(OpenEnvironment):
    """Also the `Services` of its attempts."""

    cache = _NoCache()

    def __init__(
        self,
        graph: Graph,
        environment: Environment,
        run: Run,
        journals: Journals,
        on_event: Callable[[Event], None] | None,
    ) -> None:
        super().__init__(environment)
        self._graph, self._run, self._journals, self._on_event = graph, run, journals, on_event
        self._loop = asyncio.get_running_loop()
        self._stopped = self._loop.create_future()
        self._attempts: dict[str, Attempt] = {}
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._turn_is_due = False
        self.errors: dict[str, BaseException] = {}
        """The last exception of each node that failed."""

    async def drive(self) -> None:
        await self.open()
        try:
            self._turn()
            await self._stopped
        finally:
            self._stopped.cancel()
            if self._run.ledger.status in MOVING:
                self._run.receive(Cancel(self._run.ledger.spec.id))
                self._carry_out(self._run.ledger.take_changes())
            while self._attempts:  # they unwind before the resources that they use are closed
                await asyncio.sleep(0.001)
            for timer in self._timers.values():
                timer.cancel()
            await self.close()

    def _receive(self, message: Message) -> None:
        self._run.receive(message)
        if not self._attempts:
            self._turn()
        elif not self._turn_is_due:
            self._turn_is_due = True
            self._loop.call_soon(self._turn)

    def _on_outcome(self, outcome: Outcome) -> None:
        attempt = self._attempts.pop(outcome.ticket)
        if attempt.error:
            self.errors[attempt.assignment.node] = attempt.error
        self._receive(outcome)

    def _turn(self) -> None:
        self._turn_is_due = False
        if self._stopped.done():
            return
        try:
            self._run.advance(self._graph)
            self._carry_out(self._run.ledger.take_changes())
        except Exception as error:
            self._stopped.set_exception(error)
        if self._run.ledger.status not in MOVING and not self._stopped.done():
            self._stopped.set_result(None)

    def _carry_out(self, changes: Changes) -> None:
        if self._on_event:
            for event in changes.events:
                self._on_event(event)
        for assignment in changes.assignments:
            attempt = self._attempts[assignment.ticket] = Attempt(assignment, self._graph, self)
            attempt.start(self._on_outcome)
        for task_id in changes.spent_journals:
            self._journals.pop(task_id, None)
        for name, delay in changes.timers.items():
            if timer := self._timers.pop(name, None):
                timer.cancel()
            if delay is not None:
                self._timers[name] = self._loop.call_later(delay, self._receive, Wake(self._run.ledger.spec.id, name))
        for ticket in changes.revoked:
            if ticket in self._attempts:
                self._attempts[ticket].stop()

    async def reserve(self, assignment: Assignment, plan: Plan) -> Permit:
        return Unmetered()

    async def load_config(self, version_id: str) -> Config:
        return Config()

    async def confirm(self, assignment: Assignment) -> None:
        return None

    async def load_state(self, assignment: Assignment) -> Values:
        return self._run.ledger.positions[assignment.checkpoint].values

    async def load_journal(self, assignment: Assignment) -> dict[str, bytes]:
        return dict(self._journals.get(assignment.task, {}))

    async def write_journal(self, assignment: Assignment, key: str, entry: bytes | None) -> None:
        journal = self._journals.setdefault(assignment.task, {})
        if entry is None:
            journal.pop(key, None)
        else:
            journal[key] = entry

    def publish(self, assignment: Assignment, event: Event) -> None:
        if self._on_event:
            self._on_event(event)
