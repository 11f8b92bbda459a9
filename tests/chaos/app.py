"""The graphs that chaos runs. Their results follow from the input alone, and their effects go to a file.

That file is outside Redis, so no fault can roll it back. In-process there is none, and nothing sleeps.
"""

import asyncio
import json
import operator
import os
import random
import time
from typing import Annotated, TypedDict

from orchestrator import END, START, App, Context, RetryPolicy, Send, StateGraph, interrupt

_PATH = os.environ.get("CHAOS_EFFECTS")
_FILE = _PATH and os.open(_PATH, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)


class Job(TypedDict, total=False):
    number: int
    laps: int
    width: int
    approvals: bool
    lap: int
    trail: Annotated[list[str], operator.add]
    total: Annotated[int, operator.add]


class Branch(TypedDict):
    number: int
    lap: int
    branch: int


def note(kind, effect, ctx, nonce, key=""):
    if _FILE:
        line = json.dumps([kind, effect, ctx.run_id, ctx.task_id, ctx.attempt, nonce, key, time.time()])
        os.write(_FILE, f"{line}\n".encode())


def delay():
    return random.uniform(0, 0.2) if _FILE else 0


def perform(effect, ctx, idempotency_key):
    """The nonce tells one performance of an effect from another."""
    note("done", effect, ctx, nonce := os.urandom(6).hex(), idempotency_key)
    return nonce


async def once(ctx, state, place):
    effect = f"{state['number']}/{state['lap']}/{place}"

    async def call(idempotency_key):
        nonce = perform(effect, ctx, idempotency_key)
        await asyncio.sleep(delay())
        return nonce

    note("kept", effect, ctx, await ctx.once(place, call))
    ctx.emit(effect)
    await asyncio.sleep(delay())


async def plan(state):
    lap = state.get("lap", 0) + 1
    return {"lap": lap, "trail": [f"plan {lap}"]}


def fan_out(state):
    branches = (Branch(number=state["number"], lap=state["lap"], branch=index) for index in range(state["width"]))
    return [Send("branch", branch) for branch in branches]


async def branch(state: Branch, ctx: Context):
    await once(ctx, state, f"branch {state['branch']}")
    if ctx.attempt == 1 and (state["number"] + state["branch"]) % 7 == 0:
        raise ConnectionError("The first attempt fails, after its effect.")
    return {"trail": [f"branch {state['lap']}.{state['branch']}"], "total": state["number"] * (state["branch"] + 1)}


def draft(state, ctx: Context):
    effect = f"{state['number']}/{state['lap']}/draft"
    note("kept", effect, ctx, ctx.once_sync("draft", perform, effect, ctx))
    return {"trail": [f"draft of {state['total']}"]}


async def approve(state, ctx: Context):
    await once(ctx, state, "approve")
    verdict = interrupt(f"{state['number']}/{state['lap']}") if state["approvals"] else "not asked"
    return {"trail": [verdict], "total": len(state["trail"])}


def answer_to(question):
    return f"approved {question}"


review = StateGraph(Job).add_node("draft", draft).add_node("approve", approve, pool="llm")
review.add_edge(START, "draft").add_edge("draft", "approve")

builder = StateGraph(Job).add_node("plan", plan, pool="llm").add_node("review", review.compile())
builder.add_node("branch", branch, retry_policy=RetryPolicy(initial_interval=0.05))
builder.add_edge(START, "plan").add_conditional_edges("plan", fan_out).add_edge("branch", "review")
builder.add_conditional_edges("review", lambda state: "plan" if state["lap"] < state["laps"] else END)
graph = builder.compile(name="job")
app = App([graph])
