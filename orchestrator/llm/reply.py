"""What a chat call returns."""

import json
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

from orchestrator.llm.host import Host
from orchestrator.llm.usage import Usage


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any] | None
    """None when the model did not write a JSON object."""

    raw_arguments: str

    @classmethod
    def from_wire(cls, call: dict[str, Any]) -> "ToolCall":
        """From an item of a message's `tool_calls`."""
        function = call["function"]
        try:
            arguments = json.loads(function["arguments"])
        except (ValueError, RecursionError):
            arguments = None
        return cls(
            call["id"], function["name"], arguments if isinstance(arguments, dict) else None, function["arguments"]
        )


@dataclass
class Reply:
    message: dict[str, Any]
    """The assistant message in OpenAI's form, plus an `id`: plain JSON, ready for the state."""

    model: str
    """The model that answered, which may be a fallback or a stronger one."""

    finish_reason: str
    usage: Usage
    """With that of repair turns and of weaker models' replies. So is the cost."""

    cost_usd: float | None
    """None when a price is unknown."""

    cached: bool
    _discard: Callable[[], Coroutine[Any, Any, None]] = field(repr=False, compare=False)
    _host: Host = field(repr=False, compare=False)
    parsed: Any = None

    @property
    def text(self) -> str:
        return self.message["content"] or ""

    @property
    def refusal(self) -> str | None:
        return self.message.get("refusal") or None

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [ToolCall.from_wire(call) for call in self.message.get("tool_calls", ()) if "function" in call]

    async def discard(self) -> None:
        """Rejects this reply: its text is retracted, and the node's next attempt asks the model again."""
        await self._discard()

    def discard_sync(self) -> None:
        self._host.run_sync(self.discard())
