"""Fixed workflows: tasks with dependencies, compiled to an ordinary graph."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any, Self

from orchestrator.compiled.graph import CompiledGraph, StateGraph
from orchestrator.errors import GraphError, suggest
from orchestrator.graph.builder import Action
from orchestrator.graph.control import START


class Workflow:
    def __init__(self, state_schema: Any = dict, **schemas: Any) -> None:
        self._builder = StateGraph(state_schema, **schemas)
        self._needs: dict[str, list[str]] = {}

    def add_task(self, name: str, action: Action, *, depends_on: str | Sequence[str] = (), **options: Any) -> Self:
        """The task runs once, after all that it depends on. `options` are those of `add_node`."""
        self._needs[name] = needs = [depends_on] if isinstance(depends_on, str) else list(depends_on)
        self._builder.add_node(name, action, **options).add_edge(needs or START, name)
        return self

    def add_fallback(self, name: str, action: Action, **options: Any) -> Self:
        """A node that runs only when a task's `on_error` names it."""
        self._builder.add_node(name, action, **options)
        return self

    def compile(self, **options: Any) -> CompiledGraph:
        for name, needs in self._needs.items():
            for need in needs:
                if need not in self._needs:
                    raise GraphError(
                        f"Task {name!r} depends on {need!r}, which is no task.{suggest(need, self._needs)}"
                    )
        try:
            TopologicalSorter(self._needs).prepare()
        except CycleError as error:
            raise GraphError(f"The tasks form a cycle: {' -> '.join(error.args[1])}.") from None
        options.setdefault("max_steps", max(1, len(self._needs)))
        return self._builder.compile(**options)
