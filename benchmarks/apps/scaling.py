"""A wide graph and a long one."""

import operator
from typing import Annotated, TypedDict

from orchestrator import END, START, Send, StateGraph, add_messages


class Wide(TypedDict, total=False):
    width: int
    results: Annotated[list[int], operator.add]
    total: int


class Long(TypedDict):
    until: int
    size: int
    messages: Annotated[list[dict], add_messages]


async def branch(state: dict) -> Wide:
    return {"results": [state["number"]]}


async def join(state: Wide) -> Wide:
    return {"total": sum(state["results"])}


async def speak(state: Long) -> dict:
    return {"messages": [{"role": "assistant", "content": f"{len(state['messages']):x>{state['size']}}"}]}


fan_out = (
    StateGraph(Wide)
    .add_node(branch)
    .add_node(join)
    .add_conditional_edges(START, lambda state: [Send("branch", {"number": n}) for n in range(state["width"])])
    .add_edge("branch", "join")
    .compile(name="fan_out")
)
conversation = (
    StateGraph(Long)
    .add_node(speak)
    .add_edge(START, "speak")
    .add_conditional_edges("speak", lambda state: "speak" if len(state["messages"]) < state["until"] else END)
    .compile(name="conversation", max_steps=10_000, max_visits=10_000)
)
