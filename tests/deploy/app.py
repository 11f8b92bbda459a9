import asyncio
import os
from pathlib import Path
from typing import TypedDict

from orchestrator import START, Agent, App, MessagesState, Model, StateGraph, interrupt, tool
from orchestrator.llm import Price


@tool
def look_up(city: str) -> str:
    """Weather."""
    if city != "Rome":
        raise LookupError(city)
    return "drizzle"


class Job(TypedDict, total=False):
    gate: str
    answer: str


async def hold(state):
    with open(state["gate"] + ".starts", "a") as starts:
        print(os.getpid(), file=starts)
    while not Path(state["gate"]).exists():
        await asyncio.sleep(0.05)
    return {"answer": "released"}


def single(name, node):
    return StateGraph(Job).add_node(name, node, pool="tool").add_edge(START, name).compile(name=name)


agent = Agent("forecaster", tools=[look_up])
every_pool = StateGraph(MessagesState).add_node("agent", agent).add_node("crunch", lambda state: None, pool="cpu")
url, key = os.environ["OPENAI_BASE_URL"], os.environ["OPENAI_API_KEY"]
app = App(
    [
        every_pool.add_edge(START, "agent").add_edge("agent", "crunch").compile(name="every_pool"),
        Agent("unpriced", model="unpriced"),
        single("hold", hold),
        single("ask", lambda state: {"answer": interrupt("Go on?")}),
    ],
    models={
        "default": Model("m", base_url=url, api_key=key, price=Price(1000, 1000), max_retries=0),
        "unpriced": Model("home-made", base_url=url, api_key=key),
    },
)
