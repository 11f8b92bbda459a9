"""The graphs that this folder's cluster serves."""

import asyncio
import os
import sys
import time
from contextlib import asynccontextmanager
from pathlib import Path

from langchain_core.messages import AIMessage

from benchmarks.apps.scaling import conversation, fan_out
from orchestrator import END, START, App, MessagesState, Send, StateGraph, Workflow, interrupt, limits
from orchestrator.graphs import refund, research, weather
from tests.graph import exact_values as exact
from tests.graph.random_graphs import SEEDS, Ours, build
from tests.graph.random_plans import plan_for
from tests.graph.support import THREE_TRIES, Log, Model, chain, logs, side_by_side


def record(path, line="x"):
    with open(path, "a") as file:
        file.write(f"{line}\n")
    return len(Path(path).read_text().splitlines())


async def hold(state, ctx):
    """Waits for the file that `value` names, if it names one."""
    ctx.emit("holding")
    while state.get("value") and not Path(state["value"]).exists():
        await asyncio.sleep(0.01)
    return {"log": ["held"]}


def asks(question):
    return lambda state: {"log": [interrupt(question, **state.get("value") or {})]}


def fails_once(state):
    if record(f"{state['value']}.flaky") == 1:
        raise OSError("not yet")
    return {"log": ["flaky"]}


def counted(state):
    return {"log": [f"steady {record(state['value'])}"]}


async def effects(state, ctx):
    def charge(idempotency_key):
        assert record(state["value"], idempotency_key) > 1
        return idempotency_key

    key = await ctx.once("charge", charge)
    reply = await ctx.llm.chat("Say something.")
    assert ctx.attempt > 2
    return {"log": [key, reply.text, interrupt("ok?")]}


async def hangs_once(state, ctx):
    await asyncio.sleep(60 if ctx.attempt == 1 else 0)
    return {"log": [ctx.attempt]}


def misbehave(state):
    if state["value"] == "exit":
        sys.exit(1)
    return {"log": ["x" * limits.UPDATE_BYTES if state["value"] == "large" else 1 / (state["value"] != "raise")]}


def misroute(state):
    if state["value"] == "wide":
        return [Send("n1", {})] * (limits.FAN_OUT + 1)
    return {"loop": "n1", "typo": "n11", "fine": END}[state["value"]]


async def chatter(state, ctx):
    for number in range(300):
        ctx.emit(number)
        await asyncio.sleep(0.001)
    return {"log": [(await ctx.llm.chat("Say something.")).text]}


def calls_a_tool(state):
    return {"messages": AIMessage("", tool_calls=[{"name": "find", "args": {"n": 1}, "id": "c"}])}


def names_the_call(state):
    return {"messages": f"{type(state['messages'][-1]).__name__} {state['messages'][-1].tool_calls[0]['args']}"}


def count_in_place(state):
    state.count += 1
    state.notes.append(type(state).__name__)


class Agent:
    def whereabouts(self, state, ctx):
        return {"value": [ctx.resources["pid"] == os.getpid(), ctx.resources["opened"], ctx.user_id, ctx.metadata]}


@asynccontextmanager
async def lifespan():
    yield {"pid": os.getpid(), "opened": time.time()}


def routed(**options):
    builder = chain(Log, logs("first")).add_node("left", logs("left")).add_node("right", logs("right"))
    return builder.add_conditional_edges("n0", lambda state: state["value"], ["left", "right"]).compile(**options)


def nested(levels):
    return chain(Log, nested(levels - 1) if levels else asks("deep")).compile()


def sent_to_children():
    child = chain(Log, lambda state: {"log": [state["log"][0] * 2]}, lambda state: {"log": [interrupt(state["log"])]})
    builder = StateGraph(Log).add_node("child", child.compile())
    return builder.add_conditional_edges(START, lambda state: [Send("child", {"log": [n]}) for n in (1, 2)]).compile()


workflow = Workflow(Log).add_task("fetch", hangs_once, timeout=0.2, on_error="cached")
workflow.add_fallback("cached", lambda state, ctx: {"log": [ctx.error.kind]})
workflow.add_task("slow", hangs_once, timeout=1, retry_policy=THREE_TRIES)
workflow.add_task("report", logs("report"), depends_on=["fetch", "slow"])

graphs = {
    "steps": chain(Log, logs("a"), logs("b")).compile(),
    "held": chain(Log, logs("first"), hold, logs("last")).compile(),
    "ask": chain(Log, logs("before"), asks("ok?")).compile(),
    "ask_twice": chain(Log, asks("first"), asks("second")).compile(),
    "ask_both": side_by_side(Log, a=asks("a"), b=asks("b")).compile(),
    "children": sent_to_children(),
    "deep": nested(limits.SUBGRAPH_DEPTH),
    "routed": routed(),
    "gated": routed(interrupt_after=["n0"]),
    "flaky": side_by_side(Log, steady=counted, child=chain(Log, logs("child"), fails_once).compile()).compile(),
    "effects": chain(Log, effects, retry_policy=THREE_TRIES, pool="llm").compile(),
    "workflow": workflow.compile(),
    "faulty": chain(Log, logs("fine"), misbehave).add_conditional_edges("n1", misroute).compile(),
    "chatter": chain(Log, chain(Log, chatter, pool="llm").compile()).compile(),
    "langchain": chain(MessagesState, calls_a_tool, names_the_call).compile(),
    "counted": chain(Model, count_in_place, count_in_place).compile(),
    "whereabouts": chain(Log, Agent().whereabouts).compile(),
    "refusing": chain(exact.Refusing, exact.write_refused).compile(),
    "dict": chain(dict, lambda state: {"seen": repr(state)}).compile(),
    **{graph.name: graph for graph in (conversation, fan_out, refund.graph, research.graph, weather.graph)},
    **{f"random {seed}": build(Ours(longest_delay=0.02), plan_for(seed)) for seed in SEEDS},
}
for kind, schema in exact.STATE_CLASSES.items():
    graphs[f"write {kind}"] = chain(schema, lambda state: exact.VALUES, exact.describe).compile()
    graphs[f"read {kind}"] = chain(schema, exact.describe).compile()

app = App(graphs, lifespan=lifespan)
