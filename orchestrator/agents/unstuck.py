"""Noticing that an agent gets nowhere, and what to do about it."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

from orchestrator.agents.conversation import Exchange, calls_of, text_of
from orchestrator.agents.state import Turn
from orchestrator.errors import GraphError
from orchestrator.graph.builder import require_positive

TROUBLES = {
    "repeated_call": "the same tool calls kept giving the same results",
    "tool_errors": "the tool calls kept failing",
    "unreadable_reply": "the replies did not follow the required format",
    "low_confidence": "the answer was too uncertain",
    "step_cap": "the allowed steps were used up",
}


@dataclass(frozen=True, kw_only=True)
class Unstuck:
    """After `patience` steps in a row without progress: a nudge. After one more, a reflection. Then it gives up."""

    patience: int = 2
    fallback: str | None = None
    """The answer on giving up. By default it says what went wrong."""
    ask_person: bool = False
    """Give up by interrupting the run. The person's text is the answer."""
    min_confidence: float | None = None
    """A model rates each answer from 0 to 1, and one below this is a step without progress."""
    model: str | None = None
    """Reflects and rates. By default the agent's own."""

    def __post_init__(self) -> None:
        require_positive("Unstuck", patience=self.patience)
        if self.min_confidence is not None and not 0 <= self.min_confidence <= 1:
            raise GraphError(f"Unstuck: min_confidence is from 0 to 1, not {self.min_confidence!r}.")

    def note(self, turn: Turn, trouble: str) -> Literal["think", "reflect", "give_up"]:
        """Counts a step without progress, and names the node that comes next."""
        turn["trouble"], turn["stalled"], turn["retries"] = trouble, turn["stalled"] + 1, turn["retries"] + 1
        overdue = turn["stalled"] - self.patience
        if overdue == 0:
            nudge = (
                f"You are not making progress: {TROUBLES[trouble]}. Try something else, or answer with what you know."
            )
            turn["advice"] = f"{turn.get('advice', '')}\n{nudge}".strip()
            turn["recoveries"].append("nudge")
        return "think" if overdue <= 0 else "reflect" if overdue == 1 else "give_up"


def trouble_in(steps: list[Exchange], failed: Collection[str]) -> str | None:
    """Why the last of a turn's steps brought nothing new, if it did not. `failed` has the ids of error results."""
    *earlier, last = steps
    if all(result["id"] in failed for result in last[1:]):
        return "tool_errors"
    known = [observation for exchange in earlier for observation in _observations(exchange)]
    return "repeated_call" if all(observation in known for observation in _observations(last)) else None


def _observations(exchange: Exchange) -> list[tuple[str, Any, str | None]]:
    results = {result["tool_call_id"]: text_of(result) for result in exchange[1:]}
    return [(call.name, call.arguments, results.get(call.id)) for call in calls_of(exchange[0])]
