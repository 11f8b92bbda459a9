"""Graphs whose runs can be held at every kind of stop. The stored sample was made with them, so keep their shapes."""

import asyncio
import operator
import os
from pathlib import Path
from typing import Annotated, TypedDict

from orchestrator import END, START, Context, RetryPolicy, StateGraph, interrupt


class Job(TypedDict, total=False):
    text: str
    laps: int
    notes: Annotated[list[str], operator.add]


def site():
    """Tells which cluster did a thing. At the site "origin", nodes hang and fail."""
    return os.environ["SITE"]


async def greet(state):
    return {"notes": [f"hello {state['text']}"]}


async def work(state, ctx: Context):
    charged = await ctx.once("charge", site)
    ctx.emit("charged")
    release = ctx.metadata.get("release")
    while site() == "origin" and not (release and Path(release).exists()):
        await asyncio.sleep(0.05)
    if release:
        ctx.emit("returning")
    return {"notes": [f"charged at {charged}", f"finished at {site()}"]}


async def fail(state, ctx: Context):
    charged = await ctx.once("charge", site)
    if site() == "origin":
        raise ConnectionError("The service is down.")
    return {"notes": [f"charged at {charged}", f"finished at {site()}"]}


async def ask(state, ctx: Context):
    charged = await ctx.once("charge", site)
    return {"notes": [f"charged at {charged}", interrupt("Go on?")]}


async def ask_briefly(state):
    return {"notes": [interrupt("Go on?", expires_in=4, default="nobody answered")]}


async def lap(state):
    return {"laps": state["laps"] - 1, "notes": [str(state["laps"])]}


def after_greeting(name, node, **options):
    builder = StateGraph(Job).add_node("greet", greet).add_node("then", node, **options)
    return builder.add_edge(START, "greet").add_edge("greet", "then").compile(name=name)


plain = StateGraph(Job).add_node("greet", greet).add_edge(START, "greet").compile(name="plain")
working = after_greeting("working", work)
failing = after_greeting("failing", fail)
backing_off = after_greeting("backing_off", fail, retry_policy=RetryPolicy(initial_interval=4, max_attempts=9))
asking = after_greeting("asking", ask)
expiring = after_greeting("expiring", ask_briefly)
nested = after_greeting("nested", working)
looping = (
    StateGraph(Job)
    .add_node("lap", lap)
    .add_edge(START, "lap")
    .add_conditional_edges("lap", lambda state: "lap" if state["laps"] else END)
    .compile(name="looping", max_steps=5000, max_visits=5000)
)
