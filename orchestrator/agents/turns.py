"""Where one turn of a thread ends and the next begins."""

from typing import Any

from orchestrator.agents.conversation import Exchange, Message, as_openai, exchanges, open_calls, result_message
from orchestrator.agents.state import AgentState, Turn
from orchestrator.errors import InvalidInput
from orchestrator.graph.control import Command
from orchestrator.graph.messages import RemoveMessage
from orchestrator.runtime.context import Context

UNFINISHED = "Error: The run stopped before this call's result was recorded. It may or may not have taken effect."


class Standing:
    """The conversation and the turn as a node finds them, and the updates that put both in order."""

    def __init__(self, state: AgentState, agent: str, ctx: Context) -> None:
        messages = [as_openai(message) for message in state["messages"]]
        self.history = exchanges(messages)
        if not self.history:
            raise InvalidInput(f"Agent {agent!r} has nothing to answer. Give it {{'messages': ['your text']}}.")
        self.updates: list[dict[str, Any]] = []
        turn = state.get("agent_turn")
        goes_on = turn and "outcome" not in turn and turn["agent"] == agent and _follows(messages, turn["seen"])
        self.turn: Turn = turn.copy() if turn and goes_on else self._begin(state, messages, agent, "/" in ctx.node)
        self.turn["recoveries"] = list(self.turn["recoveries"])
        self._close_open_calls()
        self.has_new_results = bool(goes_on) and len(self.history[-1]) > 1 and self.last["id"] != self.turn["seen"]
        self.turn["seen"] = self.last["id"]

    @property
    def last(self) -> Message:
        return self.history[-1][-1]

    def commit(self, *commands: Command[Any]) -> list[Command[Any]]:
        """What a node returns: these commands, after the repairs and with the turn as it now is."""
        repairs = (Command[Any](update=update) for update in self.updates)
        return [*repairs, *commands, Command(update={"agent_turn": self.turn})]

    def _begin(self, state: AgentState, messages: list[Message], agent: str, nested: bool) -> Turn:
        turn = Turn(agent=agent, steps=0, retries=0, stalled=0, recoveries=[], seen="")
        if state.get("answer"):
            self.updates.append({"answer": ""})
        if plan := state.get("preset_plan"):
            turn["plan"] = plan
            self.updates.append({"preset_plan": []})
        # An enclosing graph that keeps LangChain's objects would turn them back, and each turn would store them again.
        pairs = zip(state["messages"], messages, strict=True)
        if rewritten := [new for old, new in pairs if new is not old and (isinstance(old, dict) or not nested)]:
            self.updates.append({"messages": rewritten})
        return turn

    def _close_open_calls(self) -> None:
        """Providers refuse a call with no result right after it, as a cancel or a failure leaves behind."""
        first = next((index for index, exchange in enumerate(self.history) if open_calls(exchange)), None)
        if first is None:
            return
        later: list[Exchange] = self.history[first + 1 :]
        removals, kept = (
            [RemoveMessage(item["id"]) for exchange in later for item in exchange],
            len(self.history[first]),
        )
        for exchange in self.history[first:]:
            exchange += [result_message(call.id, UNFINISHED) for call in open_calls(exchange)]
        # Two writes, since within one a removed message that returns keeps its old place.
        self.updates += [{"messages": removals}] if removals else []
        self.updates.append({"messages": [item for exchange in self.history[first:] for item in exchange][kept:]})


def conclude(ctx: Context, turn: Turn, answer: str) -> AgentState:
    ctx.emit({"agent": turn["agent"], "outcome": turn["outcome"], "answer": answer}, type="final_answer")
    return {"answer": answer, "agent_turn": turn}


def _follows(messages: list[Message], seen: str) -> bool:
    """Whether only tool results came after the message with this id."""
    for message in reversed(messages):
        if message["id"] == seen or message["role"] != "tool":
            return bool(message["id"] == seen)
    return False
