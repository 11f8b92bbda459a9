"""From the tool calls of a reply to the tasks that run them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from orchestrator.agents.approval import Edit, Reject, review
from orchestrator.agents.conversation import as_openai, exchanges, open_calls, wire_call
from orchestrator.agents.execution import PREVIEW, ToolFailed, failure_node, outcome, payload, tool_node
from orchestrator.agents.registry import ToolRegistry
from orchestrator.agents.state import Working
from orchestrator.agents.tools import AnyTool, ToolError
from orchestrator.compiled import CompiledGraph, StateGraph
from orchestrator.errors import NodeTimeout, NotFound
from orchestrator.graph.control import Command, Send
from orchestrator.llm import ToolCall
from orchestrator.runtime.context import Context

MAX_CALLS = 128
"""In one reply."""
_OWN_NODES = ("think", "respond", "approve", "tool_failed", "reflect", "assess", "give_up", "remember", "select_tools")
Commands = list[Command[Any]]


class Dispatcher:
    def __init__(self, tools: ToolRegistry, delegations: dict[str, CompiledGraph]) -> None:
        """A tool named in `delegations` only describes its arguments: that graph runs in its place."""
        self._tools, self._delegations = tools, delegations
        self.nodes = {tool.name: f"{tool.name}.tool" if tool.name in _OWN_NODES else tool.name for tool in tools}
        self._may_ask = any(tool.needs_approval for tool in tools)
        self.destinations = [*self.nodes.values(), *(["approve"] if self._may_ask else [])]

    def add_to(self, builder: StateGraph) -> None:
        for tool in self._tools:
            node = self.nodes[tool.name]
            if tool.name in self._delegations:
                builder.add_node(node, self._delegations[tool.name])
            else:
                builder.add_node(
                    node,
                    tool_node(tool, node),
                    pool=tool.pool,
                    timeout=tool.timeout,
                    retry_policy=replace(tool.retry_policy, retry_on=_retried(tool)),
                    on_error="tool_failed",
                )
            builder.add_edge(node, "think")
        if len(self._tools) > len(self._delegations):
            builder.add_node("tool_failed", failure_node({node: name for name, node in self.nodes.items()}), pool="llm")
            builder.add_edge("tool_failed", "think")
        if self._may_ask:
            builder.add_node("approve", self._approve, pool="llm", destinations=[*self.nodes.values(), "think"])

    def dispatch(self, calls: list[ToolCall], ctx: Context) -> Commands:
        """Answers the calls that cannot run, and starts the others unless one needs approval."""
        refusals: Commands = []
        accepted = []
        for index, call in enumerate(calls):
            ctx.emit({"call_id": call.id, "tool": call.name, "preview": call.raw_arguments[:PREVIEW]}, type="tool_call")
            if problem := self._problem(call) if index < MAX_CALLS else f"Make at most {MAX_CALLS} calls at once.":
                refusals.append(Command(update=outcome(ctx, call.id, call.name, problem, failed=True)))
            else:
                accepted.append(call)
        return [*refusals, Command(goto="approve") if any(map(self._is_held, accepted)) else self._start(accepted)]

    def _problem(self, call: ToolCall) -> str | None:
        try:
            tool = self._tools[call.name]
            if call.arguments is None:
                return f"The arguments for {call.name} are not a JSON object."
            if tool.needs_approval or call.name in self._delegations:  # others are checked in their own task
                tool.arguments(call.raw_arguments)
        except (NotFound, ToolError) as error:
            return str(error)
        try:
            self._is_held(call)
        except Exception as error:  # a tool with its own schema gives the rule whatever the model wrote
            return f"Bad arguments for {call.name}: its rule for approval raised {type(error).__name__}."
        return None

    def _is_held(self, call: ToolCall) -> bool:
        tool = self._tools[call.name]
        if callable(tool.needs_approval):  # it judges what the function would get, so "500" cannot pass for small
            return tool.needs_approval(tool.checked_arguments(call.raw_arguments))
        return tool.needs_approval

    def _start(self, calls: Iterable[ToolCall]) -> Command[Any]:
        targets: list[str | Send] = []
        for call in calls:
            node = self.nodes[call.name]
            if call.name in self._delegations:
                task = self._tools[call.name].arguments(call.raw_arguments)["task"]
                targets.append(Send(node, {"call_id": call.id, "messages": [task]}))
            else:
                targets.append(node if self._tools[call.name].reads_state else Send(node, payload(call)))
        return Command(goto=targets or "think")

    async def _approve(self, state: Working, ctx: Context) -> Commands:
        exchange = exchanges(map(as_openai, state["messages"]))[-1]
        calls = {call.id: call for call in open_calls(exchange)}
        held = list(filter(self._is_held, calls.values()))
        commands: Commands = []
        reply = exchange[0]
        for call, decision in zip(held, review(held), strict=True):
            if isinstance(decision, Reject):
                reason = f"A person rejected this call. {decision.message or 'Do not try it again.'}"
                commands.append(Command(update=outcome(ctx, call.id, call.name, reason, failed=True)))
                del calls[call.id]
            elif isinstance(decision, Edit):  # the conversation must show what really ran
                edited = wire_call(call.id, call.name, decision.edited_action.args)
                calls[call.id] = ToolCall.from_wire(edited)
                reply = reply | {"tool_calls": [c | edited if c["id"] == call.id else c for c in reply["tool_calls"]]}
        if reply is not exchange[0]:
            commands.insert(0, Command(update={"messages": [reply]}))
        return [*commands, self._start(calls.values())]


def _retried(tool: AnyTool) -> tuple[type[Exception], ...]:
    """The task itself has asked the policy about the tool's own error. A timeout comes from outside the task."""
    return (ToolFailed, NodeTimeout) if tool.retries_after(NodeTimeout()) else (ToolFailed,)
