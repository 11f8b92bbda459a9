"""The three graphs, written once for this project and LangGraph, whose builders have the same methods."""

import operator
from typing import Annotated, TypedDict

from benchmarks.workloads import Job, node

STEP_LIMIT = 10_000


class Counter(TypedDict):
    job: dict
    count: int


class Listing(Counter):
    items: Annotated[list, operator.add]


async def step(state):
    await node(state["job"], state["count"])
    return {"count": state["count"] + 1}


async def append(state):
    return {"count": state["count"] + 1, "items": [await node(state["job"], len(state["items"]))]}


async def branch(state):
    return {"items": [await node(state["job"], state["count"])]}


async def join(state):
    return {"count": len(state["items"])}


def first_state(job: Job) -> dict:
    return {"job": job, "count": 0} | ({} if job["shape"] == "loop" else {"items": []})


def build(api, shape: str, *, listing: type = Listing, wrap_router=lambda router: router):
    """`api` has the runtime's `StateGraph`, `Send`, `START` and `END`."""

    def again(state):
        return "step" if state["count"] < state["job"]["steps"] else api.END

    def spread(state):
        return [api.Send("branch", {"job": state["job"], "count": i}) for i in range(state["job"]["steps"])]

    builder = api.StateGraph(Counter if shape == "loop" else listing)
    if shape == "fanout":
        builder.add_node("branch", branch).add_node("join", join)
        return builder.add_conditional_edges(api.START, wrap_router(spread), ["branch"]).add_edge("branch", "join")
    builder.add_node("step", step if shape == "loop" else append)
    return builder.add_edge(api.START, "step").add_conditional_edges("step", wrap_router(again), ["step", api.END])
