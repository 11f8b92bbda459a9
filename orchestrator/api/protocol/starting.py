"""From the body of a request to a submitted run."""

from contextlib import suppress
from typing import Any, Literal

from pydantic import Field

from orchestrator.api.access import Caller
from orchestrator.api.problems import Unsupported
from orchestrator.api.protocol.assistants import graph_of
from orchestrator.api.protocol.frames import Mode
from orchestrator.api.protocol.messages import for_graph
from orchestrator.api.protocol.states import CheckpointName
from orchestrator.api.protocol.streams import BEGINNING, Cursor
from orchestrator.api.protocol.threads import claim
from orchestrator.api.protocol.views import RESOLVED, STREAM_OPTIONS, Standing
from orchestrator.api.routing import Body, Few, Name, Object, Several
from orchestrator.api.submitting import RunOptions
from orchestrator.client import AsyncRun
from orchestrator.client.submitting import SubmitOptions
from orchestrator.engine.records import Status
from orchestrator.errors import Conflict, InvalidInput, NotFound
from orchestrator.graph.control import END, Command
from orchestrator.graph.manifest import Manifest
from orchestrator.store.requests import IfBusy
from orchestrator.store.threads import ThreadRecord

_USUAL_RECURSION_LIMIT = 25  # LangChain fills this in unasked
_PLUMBING = ("__", "checkpoint_", "langgraph_", "thread_id", "run_id", "graph_id", "assistant_id")
_INSTEAD = {
    "context": "Put the values in the input, or in metadata, which nodes read as ctx.metadata.",
    "interrupt_before": "Pass it to compile().",
    "interrupt_after": "Pass it to compile().",
    "after_seconds": "Submit the run when it is due.",
}


class RunCommand(Body):
    resume: Any = None
    goto: Any = Field(default=None, description="Only `__end__`, which gives up the run that waits.")
    update: None = None
    graph: None = None


class RunConfig(Body):
    configurable: Object | None = None
    metadata: Object | None = None
    recursion_limit: int | None = None
    max_concurrency: int | None = None
    tags: Several[str] | None = None
    run_name: str | None = None


class NewRun(RunOptions):
    assistant_id: Name = Field(description="An assistant's id, or a graph's name.")
    input: Any = None
    command: RunCommand | None = None
    checkpoint: CheckpointName | None = None
    checkpoint_id: str | None = None
    config: RunConfig | None = None
    stream_mode: Few[Mode] | Mode | None = None
    stream_subgraphs: bool | None = None
    multitask_strategy: IfBusy | None = None
    if_not_exists: Literal["create", "reject"] | None = None
    on_disconnect: Literal["cancel", "continue"] | None = None
    on_completion: Literal["keep"] | None = None
    # Refused unless empty.
    context: Object | None = None
    interrupt_before: Several[str] | str | None = None
    interrupt_after: Several[str] | str | None = None
    after_seconds: float | None = None
    # These change nothing: every stream can be rejoined, every step is stored and every answer is checked.
    stream_resumable: bool | None = None
    durability: Literal["sync", "async", "exit"] | None = None
    checkpoint_during: bool | None = None
    strict_resume: bool | None = None
    feedback_keys: Several[str] | None = None
    langsmith_tracer: Object | None = None

    @property
    def modes(self) -> list[Mode]:
        return [self.stream_mode] if isinstance(self.stream_mode, str) else self.stream_mode or ["values"]

    @property
    def base(self) -> str | None:
        configured = ((self.config and self.config.configurable) or {}).get("checkpoint_id")
        return (self.checkpoint and self.checkpoint.id) or self.checkpoint_id or configured or None

    def check(self) -> None:
        config = self.config or RunConfig()
        for name, instead in _INSTEAD.items():
            if getattr(self, name):
                raise Unsupported(f"{name} is not supported on a run. {instead}")
        for name in config.configurable or ():
            if not name.startswith(_PLUMBING):
                raise Unsupported(f"config.configurable.{name:.80} would reach no node. {_INSTEAD['context']}")
        if config.recursion_limit is not None and config.recursion_limit < _USUAL_RECURSION_LIMIT:
            raise Unsupported("recursion_limit is not supported on a run. Pass max_steps to compile().")
        if self.command and self.input:
            raise InvalidInput("Give an input or a command, not both.")

    def options(self, caller: Caller, idempotency_key: str | None) -> SubmitOptions:
        config, options = self.config or RunConfig(), self.for_submit(caller, idempotency_key)
        metadata = (config.metadata or {}) | (self.metadata or {})
        metadata.pop(STREAM_OPTIONS, None)
        if self.modes != ["values"] or self.stream_subgraphs:
            metadata[STREAM_OPTIONS] = {"modes": self.modes, "subgraphs": bool(self.stream_subgraphs)}
        options["metadata"], options["max_concurrency"] = metadata, config.max_concurrency
        return options


def graph_input(given: Any, graph: Manifest) -> Any:
    if isinstance(given, dict) and "context" in given and "context" not in graph.input_schema["properties"]:
        given = {name: value for name, value in given.items() if name != "context"}  # the chat UI adds it unasked
    return for_graph(given, graph.message_fields)


async def start(
    caller: Caller, thread_id: str | None, body: NewRun, idempotency_key: str | None = None
) -> tuple[AsyncRun, Cursor]:
    """The run, and where in its stream this request's part begins."""
    body.check()
    client, options = caller.client, body.options(caller, idempotency_key)
    graph = await graph_of(client, body.assistant_id)
    given = graph_input(body.input, graph)
    if thread_id is None:
        if body.command or body.base:
            raise InvalidInput("A command or a checkpoint needs the thread that it belongs to.")
        return await client.submit(graph.name, given, **options), BEGINNING
    options["answered_by"] = caller.user_id if body.command else None
    standing = await Standing.of(client, await _thread(caller, thread_id, body))
    if body.user_id and standing.thread.user_id not in (None, body.user_id):
        raise Conflict(f"The thread {thread_id!r} does not belong to {body.user_id!r}. Use a thread of theirs.")
    options["thread_id"], options["user_id"] = thread_id, standing.thread.user_id or options["user_id"]
    # Some clients name the latest checkpoint on every turn.
    options["checkpoint_id"] = None if body.base == standing.head and standing.status != "busy" else body.base
    if body.command and body.command.goto in (END, [END]):
        return await _give_up(standing)
    if body.command:
        return await _obey(standing, graph.name, body.command, options), BEGINNING
    if given is None and not options["checkpoint_id"]:
        if standing.last is None and not standing.thread.open_runs:
            raise InvalidInput("The thread has nothing to continue. Give an input.")
        if stops := {interrupt.id: None for interrupt in standing.interrupts if interrupt.static}:
            return await client.submit(graph.name, Command(resume=stops), **options), BEGINNING
    return await _take_turn(standing, graph.name, given, body.multitask_strategy or "enqueue", options), BEGINNING


async def _thread(caller: Caller, thread_id: str, body: NewRun) -> ThreadRecord:
    if body.if_not_exists != "create":
        return await caller.thread(thread_id)
    with suppress(NotFound):
        return await caller.thread(thread_id)
    return (await claim(caller, thread_id, user_id=body.user_id))[0]


async def _take_turn(standing: Standing, graph: str, given: Any, strategy: IfBusy, options: SubmitOptions) -> AsyncRun:
    """To the clients, a run that waits for a person has ended. Here it holds its thread until it is told to go."""
    client, waiting = standing.client, standing.last if standing.waits else None
    if waiting and strategy in ("rollback", "reject") and standing.thread.open_runs == 1:
        strategy = "enqueue"
    options["if_busy"] = strategy
    run = await client.submit(graph, given, **options)
    # By its id, so that no run which came in meanwhile is hit. A repeated request gets a run that had its turn.
    if waiting and await run.status() is Status.QUEUED:
        await client.cancel(waiting.spec.id, f"Run {run.id} took over its thread.")
    return run


async def _obey(standing: Standing, graph: str, command: RunCommand, options: SubmitOptions) -> AsyncRun:
    if command.goto:
        raise Unsupported("command.goto supports only __end__. Edit the state with as_node to choose what runs next.")
    if "resume" not in command.model_fields_set:
        raise InvalidInput("A command needs `resume`, with the answer.")
    if options["checkpoint_id"]:
        raise Conflict("Only the latest checkpoint can be resumed. Start a run from that one to be asked again.")
    return await standing.client.submit(graph, Command(resume=command.resume), **options)


async def _give_up(standing: Standing) -> tuple[AsyncRun, Cursor]:
    """Nothing is to run, so the request is answered with the end of the run that waited."""
    if standing.last is None or not standing.waits:
        raise Conflict("No run is waiting on this thread.")
    client, run_id = standing.client, standing.last.spec.id
    present = await Cursor.present(client, run_id)
    await client.cancel(run_id, RESOLVED)
    return await client.get(run_id), present
