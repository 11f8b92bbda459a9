"""When a run's plugins are called. They do I/O, so each call is a task for a worker; a run has one at a time.

The guard calls `before_run` before the input is applied. The follower reads the run's log from where each plugin
left off, and calls `on_event` and `after_run`.
"""

from dataclasses import dataclass

from orchestrator.engine.ids import new_ticket
from orchestrator.engine.ledger import Ledger
from orchestrator.engine.messages import Assignment, Outcome
from orchestrator.engine.records import ENDED, Call, Failure, HookState, Result, Status

GUARD, FOLLOWER = "__before_run__", "__after_run__"
HOOK_NODES = (GUARD, FOLLOWER)
HOOKS_TIMER = "hooks"
_CRASH_RETRY_SECONDS = 5.0
_CRASHES_ALLOWED = 5


@dataclass(frozen=True, slots=True)
class HookPlan:
    pool: str = "tool"
    guards: bool = False
    follows_events: bool = False
    follows_ends: bool = False


class Hooks:
    def __init__(self, ledger: Ledger, plan: HookPlan) -> None:
        self._ledger, self._plan = ledger, plan
        self._state = ledger.progress.hooks = ledger.progress.hooks or HookState()

    def let_begin(self) -> bool:
        """Starts the guard, if it has not passed yet."""
        if self._state.passed or not self._plan.guards:
            return True
        if not self._state.ticket:
            self._dispatch(GUARD)
        return False

    def owns(self, outcome: Outcome) -> bool:
        return outcome.ticket == self._state.ticket

    def record(self, outcome: Outcome) -> Failure | None:
        """Returns the refusal, if the guard refused the run."""
        state, guarded = self._state, self._state.node == GUARD
        self._ledger.changes.progress, state.resting = True, outcome.kind == "parked"
        state.ticket, state.parks = (new_ticket(self._ledger.spec.id), state.parks + 1) if state.resting else ("", 0)
        if state.resting:
            self._ledger.changes.timers[HOOKS_TIMER] = outcome.delay or _CRASH_RETRY_SECONDS
        if outcome.kind not in ("done", "failed"):
            state.losses += outcome.kind == "lost"
            state.due |= not guarded
            return None
        said = {write.field: write.value for write in (outcome.result or Result()).writes}
        state.losses, state.crashes = 0, state.crashes + 1 if outcome.failure else 0
        state.data, state.active = said.get("data", state.data), said.get("active", state.active)
        state.seen = said.get("seen", state.seen)
        if guarded:
            refusal = (
                f"A plugin failed, so the run is refused: {outcome.failure}" if outcome.failure else said["refusal"]
            )
            state.passed = refusal is None
            return None if refusal is None else Failure("Refused", refusal)
        retry_in = _CRASH_RETRY_SECONDS if 0 < state.crashes <= _CRASHES_ALLOWED else said.get("retry_in")
        if retry_in is not None:
            self._ledger.changes.timers[HOOKS_TIMER] = retry_in
        return None

    def wake(self) -> None:
        if self._state.resting:
            self._state.ticket, self._state.resting, self._ledger.changes.progress = "", False, True
        if self._plan.follows_events or self._state.seen:
            self._state.due = self._ledger.changes.progress = True

    def follow(self) -> None:
        """Called before each commit."""
        ledger, plan, state = self._ledger, self._plan, self._state
        ended = ledger.changes.status and ledger.status in ENDED
        stopped = ended or (ledger.changes.status and ledger.status is Status.INTERRUPTED)
        if (
            (plan.follows_events and ledger.changes.events)
            or (plan.follows_ends and ended)
            or (ledger.spec.webhook and stopped)
        ):
            state.due = ledger.changes.progress = True
        awaits_guard = plan.guards and ledger.progress.cursor is None and ledger.status not in ENDED
        if state.due and not state.ticket and not awaits_guard:
            state.due = False
            self._dispatch(FOLLOWER)

    def _dispatch(self, node: str) -> None:
        ledger, state = self._ledger, self._state
        state.ticket, state.node, state.pool = new_ticket(ledger.spec.id), node, self._plan.pool
        ledger.changes.progress = True
        assignment = Assignment(
            ticket=state.ticket,
            task=f"{ledger.spec.id}.hooks",
            run=ledger.spec,
            node=node,
            pool=state.pool,
            step=0,
            attempt=1 + state.losses + state.parks,
            checkpoint="",
            call=Call(node, form="json", arg={"active": state.active, "seen": state.seen}),
            state=None,
            losses=state.losses,
            data=state.data,
        )
        ledger.changes.assignments.append(assignment)
