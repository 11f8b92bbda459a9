"""The life of one task: queued, reported, retried, interrupted, answered. None of this needs the graph."""

import time
from collections.abc import Collection, Mapping
from typing import Any

from orchestrator import limits
from orchestrator.engine.ids import is_interrupt_id, new_ticket
from orchestrator.engine.ledger import Ledger, now_ms
from orchestrator.engine.messages import Outcome
from orchestrator.engine.records import Answer, Interrupt, Status, Task
from orchestrator.errors import Conflict, InvalidInput
from orchestrator.graph.state import as_json
from orchestrator.graph.values import Json, dumps, identical

_EVENTS = {"done": "task_succeeded", "failed": "task_failed", "interrupted": "task_interrupted"}


def queue(ledger: Ledger, task_id: str, task: Task) -> None:
    task.status, task.ticket, task.queued_at = "running", new_ticket(ledger.spec.id), now_ms()
    task.attempt += 1
    ledger.tickets[task.ticket] = task_id
    ledger.log("task_queued", [task.step, task.pool], task_id, task.node, task.attempt)


def record(ledger: Ledger, outcome: Outcome) -> str | None:
    """Returns the task's id, or None if the outcome is of an attempt that no longer counts."""
    task_id = ledger.tickets.pop(outcome.ticket, None)
    if task_id is None:
        return None
    task = ledger.save(task_id, ledger.tasks[task_id])
    task.ticket = ""
    task.journalled |= outcome.journalled
    waited = max(0, outcome.started_at - task.queued_at) / 1000 if outcome.started_at else None
    detail: list[Any] = [task.step, task.pool, waited, outcome.seconds]
    if outcome.kind == "done":
        task.status, task.result, task.failure = "done", outcome.result, None
    elif outcome.kind == "failed":
        task.status, task.failure = "failed", outcome.failure
        task.failures += 1
        detail += [outcome.failure, outcome.delay]
    elif outcome.kind == "interrupted" and outcome.interrupt:
        del task.answers[outcome.answers_used :]
        ask(ledger, task_id, task, outcome.interrupt)
    else:
        task.status = "ready"
        task.losses += outcome.kind == "lost"
    if outcome.delay is not None:
        task.status, task.ticket = "waiting", new_ticket(ledger.spec.id)
        task.reason = outcome.reason or f"it failed ({outcome.failure}) and will be retried"
        ledger.tickets[task.ticket] = task_id
        ledger.changes.timers[task.ticket] = outcome.delay
    ledger.log(_EVENTS.get(outcome.kind) or f"task_{outcome.kind}", detail, task_id, task.node, task.attempt)
    return task_id


def wake(ledger: Ledger, timer: str) -> str | None:
    """Ends a backoff, or lets an interrupt expire."""
    task_id = ledger.tickets.pop(timer, None)
    if task_id is None:
        return None
    task = ledger.save(task_id, ledger.tasks[task_id])
    if task.interrupt:
        _settle(ledger, task_id, Answer(task.interrupt, None, time.time(), expired=True))
    else:
        task.status, task.ticket, task.reason = "ready", "", ""
    return task_id


def withdraw_all(ledger: Ledger) -> None:
    """Stops every attempt and timer. Results, questions and journals stay, so that a retry can go on."""
    revoked = []
    for ticket, task_id in list(ledger.tickets.items()):
        task = ledger.tasks[task_id]
        if task.status == "running":
            revoked.append(ticket)
        else:
            ledger.changes.timers[ticket] = None
        if not task.interrupt:
            del ledger.tickets[ticket]
            task.status, task.ticket, task.journalled = "ready", "", True
            ledger.save(task_id, task)
    ledger.changes.revoked += tuple(revoked)


def reopen_all(ledger: Ledger) -> None:
    for task_id, task in ledger.tasks.items():
        if task.status == "failed":
            while task.answers and task.answers[-1].expired:  # or a retry could only expire again
                task.answers.pop()
            task.status, task.failures, task.losses = "child" if task.child else "ready", 0, 0
        elif task.interrupt:
            _arm_expiry(ledger, task.interrupt)
        ledger.save(task_id, task)


def ask(ledger: Ledger, task_id: str, task: Task, interrupt: Interrupt) -> None:
    task.status, task.interrupt = "interrupted", interrupt
    ledger.tickets[interrupt.id] = task_id
    ledger.log("interrupt", {"id": interrupt.id, "value": interrupt.value}, task_id, task.node, task.attempt)
    _arm_expiry(ledger, interrupt)


def waiting_interrupts(tasks: Mapping[str, Task]) -> list[Interrupt]:
    def in_step_order(task_id: str) -> tuple[str, int, str]:
        checkpoint, _, index = task_id.partition(".")
        return checkpoint, len(index), index

    waiting = {task_id: task.interrupt for task_id, task in tasks.items() if task.interrupt}
    return [waiting[task_id] for task_id in sorted(waiting, key=in_step_order)]


def is_by_id(given: Any) -> bool:
    return isinstance(given, Mapping) and bool(given) and all(map(is_interrupt_id, given))


def answers_to(given: Any, waiting: Collection[Interrupt]) -> dict[str, Json]:
    """Answers as JSON by interrupt id, from those or from a bare answer."""
    given = as_json("The answer", given)
    limits.check_size("The answer", len(dumps(given)), limits.UPDATE_BYTES)
    if is_by_id(given):
        return dict(given)
    if not waiting:
        raise Conflict("No interrupt is waiting for an answer.")
    if isinstance(given, dict) and any(interrupt.id in given for interrupt in waiting):
        stray = next(key for key in given if not is_interrupt_id(key))
        raise InvalidInput(f"{stray!r:.80} is not an interrupt's id. Waiting: {list_ids(waiting)}.")
    if len(waiting) > 1:
        raise InvalidInput(f"Several interrupts are waiting, so answer by id: {list_ids(waiting)}.")
    return {interrupt.id: given for interrupt in waiting}


def go_aheads(status: Status, tasks: Mapping[str, Task]) -> dict[str, Json]:
    """What a resume with no answer means. Naming the stops keeps a repeated request from passing later ones."""
    waiting = waiting_interrupts(tasks) if status in (Status.INTERRUPTED, Status.RUNNING) else []
    answers: dict[str, Json] = {interrupt.id: None for interrupt in waiting if interrupt.static}
    if not answers and status is Status.INTERRUPTED:
        raise InvalidInput(f"The run waits for an answer to: {list_ids(waiting)}.")
    return answers


def check_answers(answers: Mapping[str, Json], waiting: Collection[Interrupt]) -> None:
    by_id = {interrupt.id: interrupt for interrupt in waiting}
    for interrupt_id, value in answers.items():
        if interrupt_id not in by_id:
            raise Conflict(f"Interrupt {interrupt_id} is not waiting. Waiting: {list_ids(waiting) or 'none'}.")
        _check_schema(by_id[interrupt_id], value)


def list_ids(waiting: Collection[Interrupt]) -> str:
    return ", ".join(interrupt.id for interrupt in list(waiting)[:50]) + (", ..." if len(waiting) > 50 else "")


def answer(ledger: Ledger, given: Mapping[str, Json], by: str | None, earlier: Mapping[str, Answer]) -> list[str]:
    """Applies all of these answers or none. Returns the tasks that can go on."""
    accepted = {}
    earlier = {**earlier, **{known.interrupt.id: known for known in ledger.changes.answers}}
    for interrupt_id, value in given.items():
        task_id = ledger.tickets.get(interrupt_id)
        if task_id and (interrupt := ledger.tasks[task_id].interrupt):
            _check_schema(interrupt, value)
            accepted[task_id] = Answer(interrupt, value, time.time(), by)
        elif (first := earlier.get(interrupt_id)) is None:
            waiting = list_ids(waiting_interrupts(ledger.tasks)) or "none"
            raise InvalidInput(f"This run has no interrupt {interrupt_id}. Waiting: {waiting}.")
        elif first.expired:
            raise Conflict(f"Interrupt {interrupt_id} has expired.")
        elif first.value != value or (not isinstance(value, dict) and not identical(first.value, value)):
            raise Conflict(f"Interrupt {interrupt_id} was already answered with {first.value!r:.200}, which stands.")
    for task_id, accepted_answer in accepted.items():
        _settle(ledger, task_id, accepted_answer)
    return list(accepted)


def _settle(ledger: Ledger, task_id: str, given: Answer) -> None:
    task = ledger.save(task_id, ledger.tasks[task_id])
    task.status, task.interrupt = "done" if given.interrupt.static else "ready", None
    task.answers.append(given)
    ledger.tickets.pop(given.interrupt.id, None)
    ledger.changes.answers += (given,)
    if given.interrupt.expires_at:
        ledger.changes.timers[given.interrupt.id] = None
    detail = {"id": given.interrupt.id, "value": given.value, "by": given.by, "expired": given.expired}
    ledger.log("answer", detail, task_id, task.node, task.attempt)


def _arm_expiry(ledger: Ledger, interrupt: Interrupt) -> None:
    if interrupt.expires_at:
        ledger.changes.timers[interrupt.id] = max(0, interrupt.expires_at - time.time())


def _check_schema(interrupt: Interrupt, value: Json) -> None:
    if interrupt.schema is None:
        return
    import jsonschema_rs

    try:  # not iter_errors, which builds every error first
        jsonschema_rs.validate(interrupt.schema, value)
    except jsonschema_rs.ValidationError as problem:
        where = "".join(f"[{part!r}]" for part in problem.instance_path)
        raise InvalidInput(
            f"The answer{where} to {interrupt.id} does not fit: {problem.message:.300}. It still waits."
        ) from None
