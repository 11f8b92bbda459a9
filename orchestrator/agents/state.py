"""What an agent keeps in its state, and how tools and prompts see it."""

import operator
from typing import Annotated, Any, Literal

from typing_extensions import TypedDict

from orchestrator.agents.conversation import Message, as_openai
from orchestrator.graph.messages import add_messages
from orchestrator.runtime.context import Context

Outcome = Literal["answered", "finished", "handed_off", "fallback", "person", "below_pass_score", "error"]


class Turn(TypedDict, total=False):
    """One agent's work on one request. Each new request starts a new one."""

    agent: str
    outcome: Outcome
    """Missing until the turn ends."""
    steps: int
    """Times that the model was asked what to do next."""
    retries: int
    """Steps that made no progress."""
    recoveries: list[str]
    """What was tried against them, in order: "nudge", "reflect"."""
    trouble: str
    """The latest thing that went wrong, such as "repeated_call" or "step_cap"."""
    error: str
    score: float
    confidence: float
    next_agent: str
    plan: list[str]
    tools: list[str]
    """Those that the selector chose."""
    stalled: int
    """Steps without progress since the last that made some."""
    advice: str
    """Ends the next prompt, and never enters the conversation."""
    strategy: str
    seen: str
    """The id of the last message that has been judged."""


class AgentInput(TypedDict, total=False):
    messages: Annotated[list[Any], add_messages]
    preset_plan: list[str]
    agent_memory: dict[str, Any]


class AgentState(AgentInput, total=False):
    """Extend it to give an agent's tools more fields."""

    answer: str
    agent_turn: Turn
    tool_errors: Annotated[list[dict[str, str]], operator.add]


class Working(AgentState, total=False):
    tool_exits: Annotated[list[dict[str, str]], operator.add]
    """Results that asked to end the turn. A list, since parallel tools may each ask."""


class AgentContext:
    """The run, as a prompt function or a tool sees it."""

    def __init__(self, state: Any, ctx: Context, turn: Turn | None = None) -> None:
        self.state: dict[str, Any] = state
        self.ctx = ctx
        self.turn: Turn = turn or state["agent_turn"]
        self.user_id, self.thread_id = ctx.user_id, ctx.thread_id
        self.step, self.plan = self.turn["steps"], self.turn.get("plan", [])
        self.request_id: str = ctx.metadata.get("request_id", ctx.run_id)
        self.trace_id: str | None = ctx.metadata.get("trace_id")

    @property
    def messages(self) -> list[Message]:
        return [as_openai(message) for message in self.state["messages"]]
