"""A node's private copy of its input, and what its return value means."""

from collections.abc import Mapping
from typing import Any

from orchestrator.engine.calls import as_list, calls_to, reader_of
from orchestrator.engine.records import Call, Result
from orchestrator.errors import InvalidUpdate
from orchestrator.graph.control import Command, Send
from orchestrator.graph.fields import Write
from orchestrator.graph.schema import contents
from orchestrator.graph.spec import Graph, Node
from orchestrator.graph.values import Values, thaw


class NodeInput:
    def __init__(self, graph: Graph, node: Node, call: Call, values: Values | None, parent: Graph | None) -> None:
        self._graph, self._parent, self._sent = graph, parent, call.form != "state"
        _, self._schema = reader_of(graph, node)
        if call.form == "json":
            self.state, self._given = thaw(call.arg), None
            return
        given: Values = call.arg if self._sent else self._schema.select(values or {})
        decoded = graph.fields.decode(given, self._schema)
        self.state = decoded if call.form == "fields" else self._schema.instance(decoded, partial=self._sent)
        if self.state is not decoded:  # what defaults and validators did is not the node's doing
            present = contents(self.state) or {}
            redo = present if self._schema.has_validators else present.keys() - given.keys()
            given = {name: given[name] for name in present if name in given}
            given |= {
                name: self._schema.fields[name].encode(present[name]) for name in redo if name in self._schema.fields
            }
        self._given = given

    def result(self, returned: Any) -> Result:
        many = isinstance(returned, list | tuple) and returned and returned is not self.state
        result = Result()
        updates = []
        for part in returned if many else [returned]:
            command = Command[Any](goto=part) if isinstance(part, Send) else part
            if not isinstance(command, Command):
                updates.append(command)
            elif command.graph is None:
                updates.append(command.update)
                result.goto += calls_to(self._graph, as_list(command.goto))
            else:
                self._tell_parent(result, command)
        updates = [update for update in updates if update is not None]
        if self._given is not None and (not updates or any(update is self.state for update in updates)):
            result.writes = self._changes_in_place(self._given)
            updates = [update for update in updates if update is not self.state]
        elif self._given:
            self._refuse_lost_changes(self._given, [_as_update(update) for update in updates])
        for update in updates:
            result.writes += self._graph.fields.writes(_as_update(update))
        return result

    def _tell_parent(self, result: Result, command: Command[Any]) -> None:
        if command.graph != Command.PARENT or self._parent is None:
            raise InvalidUpdate(
                f"Command(graph={command.graph!r}) names no graph: only a subgraph has a Command.PARENT."
            )
        result.for_parent = result.for_parent or Result()
        if command.update is not None:
            result.for_parent.writes += self._parent.fields.writes(_as_update(command.update))
        result.for_parent.goto += calls_to(self._parent, as_list(command.goto))

    def _changed(self, given: Values, *, exactly: bool) -> dict[str, Any]:
        fields, schema = self._graph.fields, self._schema
        return {
            name: value
            for name, value in (contents(self.state) or {}).items()
            if name not in given or not fields.codec(name, schema).unchanged(value, given[name], exactly=exactly)
        }

    def _changes_in_place(self, given: Values) -> list[Write]:
        fields, present = self._graph.fields, contents(self.state) or {}
        writes = []
        for name, value in self._changed(given, exactly=True).items():
            if self._sent and name not in given:  # it never saw this field, so it cannot mean a final value
                writes.append(fields[name].write(value))
            else:
                writes.append(fields[name].final_write(value, given.get(name)))
        return writes + [Write(name, None, "unset") for name in given if name not in present and name in fields]

    def _refuse_lost_changes(self, given: Values, updates: list[Mapping[str, Any]]) -> None:
        fields = self._graph.fields
        for name, value in self._changed(given, exactly=False).items():
            if self._sent and name not in fields:
                continue
            returned = [update[name] for update in updates if name in update]
            if not returned or (fields[name].reducer and all(other is not value for other in returned)):
                raise InvalidUpdate(
                    f"The node changed {name!r} in place but returned a separate update, so that change would be "
                    "lost. Return the state itself, or leave it alone and put the change in the update."
                )


def _as_update(returned: Any) -> Mapping[str, Any]:
    update = contents(returned, only_set=True)
    if update is None:
        raise InvalidUpdate(f"A node returns a dict, the state, a Command or None, not {type(returned).__name__}.")
    return update
