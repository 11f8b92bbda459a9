"""Narrowing a long list of tools."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from orchestrator.agents.conversation import Exchange, transcript
from orchestrator.agents.registry import ToolRegistry
from orchestrator.graph.builder import require_positive
from orchestrator.llm import InvalidOutput
from orchestrator.runtime.context import Context

_RECENT_EXCHANGES = 4


class Selection(BaseModel):
    tools: list[str]


@dataclass(frozen=True)
class ToolSelector:
    """Once a turn, a cheap model picks up to `limit` tools, and the agent's model is offered those and `always`."""

    model: str | None = None
    limit: int = 5
    always: Sequence[str] = ()

    def __post_init__(self) -> None:
        require_positive("ToolSelector", limit=self.limit)

    async def select(self, tools: ToolRegistry, history: list[Exchange], ctx: Context, model: str | None) -> list[str]:
        listed = "\n".join(f"- {tool.name}: {tool.description}" for tool in tools if tool.name not in self.always)
        task = f"Name up to {self.limit} tools that help with the last request, the most useful first.\n{listed}"
        prompt = [("system", task), ("user", transcript(history[-_RECENT_EXCHANGES:]))]
        try:
            named = (await ctx.llm.chat(prompt, model=self.model or model, output=Selection)).parsed.tools
        except InvalidOutput:
            named = None
        known = [name for name in dict.fromkeys(named or ()) if name in tools and name not in self.always]
        if named is None or (named and not known):  # a failed selection must not leave the agent without tools
            return [tool.name for tool in tools]
        return [*self.always, *known[: self.limit]]
