"""LangGraph as a library, with durability="sync". With no database it uses the in-memory saver."""

import os
import sys
import uuid
from types import SimpleNamespace
from typing import Annotated

import uvloop
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

from benchmarks.apps.serve import serve
from benchmarks.apps.shapes import STEP_LIMIT, Counter, Listing, build, first_state

API = SimpleNamespace(StateGraph=StateGraph, Send=Send, START=START, END=END)


def extend(items: list, writes: list[list]) -> list:
    return [*items, *(item for write in writes for item in write)]


class DeltaListing(Counter):
    items: Annotated[list, DeltaChannel(extend)]


def on_the_loop(router):
    """LangGraph would send a plain router to a thread, which is slower."""

    async def route(state):
        return router(state)

    return route


async def open_saver(url: str):
    if not url:
        return InMemorySaver()
    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    pool = AsyncConnectionPool(url, min_size=10, kwargs=options, open=False)
    await pool.open(wait=True)
    saver = AsyncPostgresSaver(pool)
    await saver.setup()
    return saver


async def main() -> None:
    listing = DeltaListing if "--delta" in sys.argv else Listing
    builder = build(API, os.environ["BENCH_SHAPE"], listing=listing, wrap_router=on_the_loop)
    graph = builder.compile(checkpointer=await open_saver(os.environ["BENCH_DATABASE"]))

    async def run_one(job):
        config = {"configurable": {"thread_id": str(uuid.uuid4())}, "recursion_limit": STEP_LIMIT}
        return (await graph.ainvoke(first_state(job), config, durability="sync"))["count"]

    await serve(run_one)


if __name__ == "__main__":
    uvloop.run(main())
