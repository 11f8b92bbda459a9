"""Tools by name."""

from collections.abc import Iterable, Iterator
from typing import Any

from orchestrator.agents.tools import AnyTool, tool
from orchestrator.errors import GraphError, NotFound, suggest


class ToolRegistry:
    """Takes tools, plain functions and LangChain tools. Iterating gives the tools, so an agent takes a registry."""

    def __init__(self, tools: Iterable[Any] = ()) -> None:
        self._tools: dict[str, AnyTool] = {}
        for item in tools:
            self.add(item)

    def add(self, function: Any) -> AnyTool:
        """Also a decorator."""
        added: AnyTool = tool(function)
        if self._tools.setdefault(added.name, added) is not added:
            raise GraphError(f"Two tools are named {added.name!r}. Rename one with tool(it, name=...).")
        return added

    def pick(self, *names: str) -> list[AnyTool]:
        return [self[name] for name in names]

    def __getitem__(self, name: str) -> AnyTool:
        if name not in self._tools:
            raise NotFound(f"There is no tool {name!r:.80}.{suggest(name, self._tools)}")
        return self._tools[name]

    def __contains__(self, name: object) -> bool:
        return name in self._tools

    def __iter__(self) -> Iterator[AnyTool]:
        return iter(self._tools.values())

    def __len__(self) -> int:
        return len(self._tools)
