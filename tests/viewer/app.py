"""The graphs that the viewer's tests look at."""

import asyncio
import operator
from pathlib import Path
from typing import Annotated, TypedDict

from orchestrator import START, App, Context, Model, Send, StateGraph, interrupt
from orchestrator.agents import Agent, tool
from orchestrator.graphs import refund, research
from orchestrator.llm import Price


class Job(TypedDict, total=False):
    note: str
    number: int
    hold: str
    """A file that `first` waits for."""
    ask: bool
    fail: bool
    log: Annotated[list, operator.add]


async def first(state: Job, ctx: Context):
    ctx.emit(state.get("note"))
    while state.get("hold") and not Path(state["hold"]).exists():
        await asyncio.sleep(0.02)
    return {"log": [f"first saw {state.get('note')}"]}


async def second(state: Job, ctx: Context):
    if state.get("fail") and ctx.attempt == 1:
        raise ValueError(f"cannot take {state.get('note')}")
    return {"log": [interrupt(state.get("note")) if state.get("ask") else "second"]}


job = StateGraph(Job).add_node("first", first).add_node("second", second).add_node("<i>unused", lambda state: {})
job.add_edge(START, "first").add_conditional_edges("first", lambda state: "second", ["second", "<i>unused"])


class Wide(TypedDict, total=False):
    width: int
    fail_at: int
    squares: Annotated[list[int], operator.add]


async def square(item: dict):
    if item["fails"]:
        raise ValueError(f"no square of {item['n']}")
    return {"squares": [item["n"] ** 2]}


def fan_out(state: Wide):
    return [Send("square", {"n": n, "fails": n == state.get("fail_at")}) for n in range(state["width"])]


wide = StateGraph(Wide).add_node("square", square).add_conditional_edges(START, fan_out, ["square"])


@tool
def look_up(order: str) -> str:
    """Finds an order."""
    return f"{order} was delivered."


@tool(needs_approval=True)
def send_mail(text: str) -> str:
    """Sends a mail."""
    return f"Sent: {text}"


app = App(
    graphs=[
        job.compile(name="job"),
        job.compile(name="gated", interrupt_before=["second"]),
        StateGraph(Job).add_node("inner", job.compile()).add_edge(START, "inner").compile(name="nested"),
        wide.compile(name="wide"),
        Agent("support", prompt="Help with orders.", tools=[look_up, send_mail]),
        refund.graph,
        research.graph,
    ],
    models={"default": Model("simulated", price=Price(3, 15), retry_delay=0.001)},
)
