"""The graphs that `http_api` serves."""

import asyncio
from functools import cache
from pathlib import Path

from benchmarks.apps.on_orchestrator import loop
from orchestrator import START, App, MessagesState, StateGraph


@cache
def appearance(path: str) -> asyncio.Task:
    """One poll for all the nodes of a worker."""

    async def poll():
        while not Path(path).exists():
            await asyncio.sleep(0.02)

    return asyncio.create_task(poll())


async def wait(state, ctx):
    ctx.emit("waiting")
    await asyncio.shield(appearance(state["until"]))
    return {"done": True}


async def answer(state, ctx):
    return {"messages": [(await ctx.llm.chat(state["messages"], model="clock")).message]}


held = StateGraph(dict).add_node("wait", wait).add_edge(START, "wait")
chat = StateGraph(MessagesState).add_node("answer", answer, pool="llm").add_edge(START, "answer")
app = App(graphs=[loop, held.compile(name="held"), chat.compile(name="chat")])
