"""A person's change to the state of a run that is at rest."""

from orchestrator.engine.frame import Frame, as_failure
from orchestrator.engine.ledger import Ledger
from orchestrator.engine.messages import Edit, Reply
from orchestrator.engine.records import Status
from orchestrator.engine.track import RouterFailed, Track
from orchestrator.errors import Conflict, InvalidInput, InvalidUpdate, OrchestratorError
from orchestrator.graph.spec import Graph


def apply_edit(ledger: Ledger, graph: Graph | None, edit: Edit, *, superseded: bool) -> Reply:
    try:
        return Reply(detail=_revise(ledger, graph, edit, superseded))
    except (InvalidUpdate, RouterFailed) as error:
        return Reply(InvalidInput.__name__, as_failure(error).message)
    except OrchestratorError as error:
        return Reply(type(error).__name__, str(error))
    except BaseException as error:  # a reducer is user code
        return Reply(Conflict.__name__, f"The state cannot be edited: {error}.")


def _revise(ledger: Ledger, graph: Graph | None, edit: Edit, superseded: bool) -> str:
    cursor = ledger.progress.cursor
    if graph is None:
        raise Conflict(f"No coordinator serves the graph {ledger.spec.graph!r}, whose reducers an edit needs.")
    if superseded and cursor:
        raise Conflict("A later run has continued this thread. Edit that one, or fork this one.")
    working = any(task.status in ("running", "waiting") for task in ledger.tasks.values())
    if cursor is None or working or ledger.status in (Status.QUEUED, Status.RUNNING):
        raise Conflict("The state cannot be edited while nodes are running. Pause the run, or wait for it.")
    if edit.expected_checkpoint not in (None, cursor.head):
        raise Conflict(f"The state has changed since {edit.expected_checkpoint}. Read it again, then edit.")
    track = Track(ledger, graph, "", cursor, ledger.positions[cursor.head])
    origin = track.origin
    track.revise(edit.values, fork=False, as_node=edit.as_node, reroute=not Frame(track, {}).has_started())
    if track.origin != origin:
        for task_id in list(ledger.tasks):
            ledger.drop(task_id)
        if ledger.status is Status.INTERRUPTED:
            ledger.set_status(Status.RUNNING)
    return track.position.id
