"""Decides which nodes run in the next step."""

import asyncio
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from operator import is_
from typing import Any, NamedTuple

from orchestrator import limits
from orchestrator.engine.calls import as_list, calls_to
from orchestrator.engine.records import Call, Checkpoint
from orchestrator.errors import InvalidUpdate, LimitExceeded, suggest
from orchestrator.graph.codec import Codec
from orchestrator.graph.control import END, Send
from orchestrator.graph.spec import Graph, Router
from orchestrator.graph.values import Json, Values

# The engine may itself be called from a running loop, and a coroutine that blocks must not hold up others.
_ASYNC_ROUTERS = ThreadPoolExecutor(1024, "router")
_NOT_DECODED: tuple[Any, Any, Any] = None, None, None


class Routing:
    """Calls routers. It keeps each field decoded between steps, so that a long list is not decoded again."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._decoded: dict[str, tuple[Codec, Json, Any]] = {}

    def calls_after(self, node: str, values: Values, step: "WideStep | None" = None) -> list[Call]:
        calls = []
        for router in self._graph.routers.get(node, ()):
            answer = router.function(self._view(router, values, step))
            if router.is_async:
                answer = _ASYNC_ROUTERS.submit(asyncio.run, answer).result()
            targets = as_list(answer)
            _check_width(len(targets))
            if router.path_map is not None:
                targets = [_mapped(router.path_map, target) for target in targets]
            calls += calls_to(self._graph, targets, routed=True)
        return calls

    def _view(self, router: Router, values: Values, step: "WideStep | None") -> Any:
        fields = self._graph.fields
        schema = router.schema or fields.schema
        view = {}
        for name, stored in schema.select(values).items():
            codec = fields.codec(name, schema)
            if not codec.converts and type(stored) not in (list, dict):
                view[name] = stored
            elif step is None or name not in step.snapshot:
                view[name] = _shallow_copy(self._decode(name, codec, stored))
            elif stored is not (before := step.snapshot[name]):
                view[name] = _grown(codec, before, self._decode(name, codec, before), stored)
            elif (name, codec) in step.views:
                view[name] = step.views[name, codec]
            else:
                view[name] = step.views[name, codec] = _shallow_copy(self._decode(name, codec, stored))
        return schema.instance(view)

    def _decode(self, name: str, codec: Codec, stored: Json) -> Any:
        known_codec, known, value = self._decoded.get(name, _NOT_DECODED)
        if known_codec is not codec or known is not stored:
            value = _grown(codec, known if known_codec is codec else None, value, stored)
            self._decoded[name] = codec, stored, value
        return value


class WideStep(NamedTuple):
    """The routers after one step's tasks share a copy of each field that their own task did not write."""

    snapshot: Values
    views: dict[tuple[str, Codec], Any]


def _grown(codec: Codec, known: Json, decoded: Any, stored: Json) -> Any:
    """Decodes only the new items, if `stored` is the list `known` with more at its end."""
    both_lists = type(known) is type(stored) is type(decoded) is list and (codec.is_list or not codec.converts)
    if both_lists and len(known) <= len(stored) and all(map(is_, known, stored)):
        return decoded + codec.decode(stored[len(known) :])
    return codec.decode(stored)


def _shallow_copy(value: Any) -> Any:
    return value.copy() if type(value) in (list, dict, set) else value


def _mapped(path_map: Any, answer: Any) -> Any:
    if isinstance(answer, Send):
        return answer
    if answer in path_map:
        return path_map[answer]
    if answer == END:
        return END
    raise InvalidUpdate(
        f"The router returned {answer!r}, which its path map lacks.{suggest(answer, map(str, path_map))}"
    )


def plan(graph: Graph, checkpoint: Checkpoint, before: Checkpoint, calls: list[Call], arrived: Collection[str]) -> None:
    """Fills in a new checkpoint's `next`: nodes by name and then Sends in order, after joins and `defer`."""
    _check_width(len(calls))
    if graph.joins:
        calls = calls + _completed_joins(graph, checkpoint, before, arrived)
    named: dict[str, Call] = {}
    sends = []
    deferred = set(before.deferred)
    for call in calls:
        node = graph.nodes.get(call.node)
        if call.form != "state":
            sends.append(call)
        elif node and node.defer:
            deferred.add(call.node)
        elif not call.routed or call.node not in named:
            named[call.node] = call
    if deferred and not named:  # as in LangGraph, Sends do not hold a deferred node back
        named, deferred = {name: Call(name) for name in deferred}, set()
    checkpoint.next = [named[name] for name in sorted(named)] + sends
    checkpoint.deferred = sorted(deferred)
    starting = {call.node for call in checkpoint.next} if graph.joins else ()
    for join in graph.joins:
        if join.target in named and set(checkpoint.joins.get(join.key, ())) >= set(join.sources):
            del checkpoint.joins[join.key]
        if join.target in starting and len(join.sources) > 1:  # only these can be left half satisfied
            checkpoint.joins[join.target] = []


def _completed_joins(graph: Graph, checkpoint: Checkpoint, before: Checkpoint, arrived: Collection[str]) -> list[Call]:
    checkpoint.joins = dict(before.joins)
    calls = []
    for join in graph.joins:
        seen = [name for name in join.sources if name in arrived or name in before.joins.get(join.key, ())]
        if seen:
            checkpoint.joins[join.key] = seen
        if len(seen) == len(join.sources):
            calls.append(Call(join.target))
    return calls


def check_joins(graph: Graph, last: Checkpoint) -> None:
    for join in graph.joins:
        if (seen := last.joins.get(join.key)) and join.target not in last.joins:
            missing = [name for name in join.sources if name not in seen]
            raise InvalidUpdate(
                f"The run ended while {join.target!r} still waited for {', '.join(map(repr, missing))}, which never "
                "ran. Use separate edges with defer=True to join whichever branches do run."
            )


def _check_width(tasks: int) -> None:
    if tasks > limits.FAN_OUT:
        raise LimitExceeded(f"One step may have {limits.FAN_OUT:,} tasks, not {tasks:,}. Send them in groups.")
