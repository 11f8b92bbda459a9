"""Turns a run's events into the frames of each stream mode. The same events always give the same frames."""

from collections.abc import Collection, Iterator
from typing import Any, Literal

from orchestrator.api.protocol import messages
from orchestrator.api.protocol.views import moment, namespace, state_view
from orchestrator.api.routing import Object
from orchestrator.client import AsyncRun, Event
from orchestrator.engine.records import Position

Mode = Literal["values", "updates", "messages", "messages-tuple", "custom", "tasks", "checkpoints", "debug"]
Frame = tuple[str, Any]
_ATTEMPT_ENDS = ("task_succeeded", "task_failed", "task_interrupted", "task_lost", "task_released")
_TEXT_EVENTS = ("token", "retract", "model_reply", "values", "updates", *_ATTEMPT_ENDS)
_TASK_EVENTS = ("task_queued", "interrupt", "updates", *_ATTEMPT_ENDS)
_EVENTS: dict[str, tuple[str, ...]] = {
    "messages": _TEXT_EVENTS,
    "messages-tuple": _TEXT_EVENTS,
    "tasks": _TASK_EVENTS,
    "checkpoints": ("values",),
    "debug": ("values", *_TASK_EVENTS),
}


class Translator:
    def __init__(self, run: AsyncRun, modes: Collection[Mode], subgraphs: bool, message_fields: list[str]) -> None:
        self._run, self.modes, self._subgraphs, self.fields = run, set(modes), subgraphs, message_fields
        self.event_types = {"status", *(kind for mode in modes for kind in _EVENTS.get(mode, (mode,)))}
        self.shows_text = bool(self.modes & {"messages", "messages-tuple"})
        self._known: set[str] = set()
        """Messages that the reader has whole. It would append one that came again."""
        self._texts: dict[str, str] = {}
        """Messages whose tokens were sent; with their text so far, if a mode repeats that."""
        self._speaking: dict[str, str | None] = {}
        """The task of each message that its model has not finished."""
        self._succeeded: dict[tuple[tuple[str, ...], str | None], list[str]] = {}

    def needs_position(self, event: Event) -> bool:
        return event.type == "values" and bool(self.modes & {"checkpoints", "debug"})

    def know(self, values: Object) -> None:
        self._known.update(message["id"] for message in self._messages_in(values))

    def frames(self, event: Event, position: Position | None) -> list[Frame]:
        text = list(self._text_frames(event)) if self.shows_text else []
        if not self._subgraphs:  # a model's text is the answer, wherever in the graph it is made
            return text if event.path else [*text, *self._other_frames(event, position)]
        level = f"|{namespace(event.path)}" if event.path else ""
        return [(name + level, data) for name, data in (*text, *self._other_frames(event, position))]

    def _other_frames(self, event: Event, position: Position | None) -> Iterator[Frame]:
        if event.type in self.modes & {"values", "updates", "custom"}:
            yield event.type, self._shown(event)
        if position:
            state = state_view(self._run.thread_id, position, self.fields)
            parent = state["parent_checkpoint"] and {"configurable": state["parent_checkpoint"]}
            state |= {"config": {"configurable": state["checkpoint"]}, "parent_config": parent}
            yield from self._traced("checkpoints", "checkpoint", event, position.checkpoint.step, state)
        elif self.modes & {"tasks", "debug"}:
            yield from self._task_frames(event)

    def _shown(self, event: Event) -> Any:
        if event.type == "updates":
            return {node: messages.for_client(update, self.fields) for node, update in event.data.items()}
        return messages.for_client(event.data, self.fields) if event.type == "values" else event.data

    def _traced(self, mode: Mode, kind: str, event: Event, step: int | None, payload: Object) -> Iterator[Frame]:
        if mode in self.modes:
            yield mode, payload
        if "debug" in self.modes:
            yield "debug", {"type": kind, "timestamp": moment(event.at), "step": step, "payload": payload}

    def _task_frames(self, event: Event) -> Iterator[Frame]:
        """A task's result is known only at the end of its step, where results come in the order of their tasks."""
        task: Object = {"id": event.task_id, "name": event.node}
        outcome: Object = {"error": None, "result": None, "interrupts": []}
        finished = self._succeeded.setdefault((event.path, event.node), [])
        if event.type == "task_queued":
            yield from self._traced("tasks", "task", event, event.data["step"], task | {"input": None, "triggers": []})
            return
        if event.type == "updates":
            finished.sort(key=lambda task_id: (len(task_id), task_id), reverse=True)
            task["id"] = finished.pop() if finished else f"{event.checkpoint_id}.{event.node}"
            outcome["result"] = self._shown(event)[event.node]
        elif event.type == "task_failed":
            outcome["error"] = "{kind}: {message}".format_map(event.data["error"])
        elif event.type == "interrupt":
            outcome["interrupts"] = [event.data]
        else:
            finished += [event.task_id or ""] if event.type == "task_succeeded" else []
            return
        yield from self._traced("tasks", "task_result", event, None, task | outcome)

    def _text_frames(self, event: Event) -> Iterator[Frame]:
        message_id = event.message_id or ""
        if event.type == "token" and message_id:
            self._speaking[message_id] = event.task_id
            yield from self._announce(event, message_id)
            if "messages" in self.modes:
                self._texts[message_id] += event.data
            so_far = {"type": "ai", "id": message_id, "content": self._texts[message_id]}
            yield from self._say(event, messages.chunk(message_id, event.data), "partial", so_far)
        elif event.type == "model_reply":
            self._speaking.pop(message_id, None)
        elif event.type == "retract":
            yield from self._take_back(event, message_id)
        elif event.type in _ATTEMPT_ENDS:  # a worker that dies in mid-sentence cannot retract it
            for spoken in [spoken for spoken, task_id in self._speaking.items() if task_id == event.task_id]:
                del self._speaking[spoken]
                if event.type != "task_succeeded":
                    yield from self._take_back(event, spoken)
        elif event.type == "values":
            self.know(event.data)
        elif event.type == "updates":
            for message in self._messages_in(self._shown(event)[event.node]):
                yield from self._complete(event, message)

    def _messages_in(self, values: Object | None) -> Iterator[Object]:
        for name in self.fields:
            held = values.get(name) if values else None
            yield from (item for item in held or () if isinstance(item, dict) and isinstance(item.get("id"), str))

    def _complete(self, event: Event, message: Object) -> Iterator[Frame]:
        if (message_id := message["id"]) in self._known or message.get("type") == "remove":
            return
        self._known.add(message_id)
        rest: Object | None = message
        if message_id in self._texts:
            calls = message.get("tool_calls")
            rest = messages.chunk(message_id, calls=calls) if calls else None
        yield from self._announce(event, message_id)
        del self._texts[message_id]
        yield from self._say(event, rest, "complete", message)

    def _take_back(self, event: Event, message_id: str) -> Iterator[Frame]:
        self._speaking.pop(message_id, None)
        if self._texts.pop(message_id, None) is not None:
            removal = {"type": "remove", "id": message_id, "content": ""}
            yield from self._say(event, removal, "complete", removal)

    def _announce(self, event: Event, message_id: str) -> Iterator[Frame]:
        if message_id not in self._texts:
            self._texts[message_id] = ""
            if "messages" in self.modes:
                yield "messages/metadata", {message_id: {"metadata": self._origin(event)}}

    def _say(self, event: Event, piece: Object | None, stage: str, whole: Object) -> Iterator[Frame]:
        if piece and "messages-tuple" in self.modes:
            yield "messages", [piece, self._origin(event)]
        if "messages" in self.modes:
            yield f"messages/{stage}", [whole]

    def _origin(self, event: Event) -> Object:
        run = self._run
        return {"langgraph_node": event.node, "run_id": run.id, "thread_id": run.thread_id, "graph_id": run.graph}
