"""Plans a question into topics, gives each to a sub-agent, and writes a report from those that come back."""

import operator
from typing import Annotated, Required, TypedDict

from pydantic import BaseModel, Field

from orchestrator import START, Agent, Context, Send, StateGraph, tool

LIBRARY = {
    "solar": "Panels yield most at noon and in summer.",
    "wind": "Turbines yield most at night and in winter.",
    "tidal": "Tides can be predicted years ahead.",
    "storage": "Batteries shift supply by hours, not by seasons.",
}


@tool
def search(topic: str) -> str:
    """Searches the library. Put a web search in its place."""
    return LIBRARY.get(topic, "Nothing found.")


researcher = Agent("researcher", prompt="Research the topic, and answer in one sentence.", tools=[search])


class Plan(BaseModel):
    topics: list[str] = Field(min_length=1, max_length=8)


class Research(TypedDict, total=False):
    question: Required[str]
    topics: list[str]
    findings: Annotated[list[str], operator.add]
    lost: Annotated[list[str], operator.add]
    report: str


class Found(TypedDict, total=False):
    findings: list[str]


class Branch(Found, total=False):
    topic: str
    messages: list
    answer: str


async def plan(state: Research, ctx: Context):
    reply = await ctx.llm.chat(f"List the topics to research for: {state['question']}", output=Plan)
    return {"topics": reply.parsed.topics}


def fan_out(state: Research):
    return [Send("investigate", {"topic": topic, "messages": [topic]}) for topic in state["topics"]]


def note(state: Branch):
    return {"findings": [f"{state['topic']}: {state['answer']}"]}


def give_up(branch: dict):
    return {"lost": [branch["topic"]]}


async def write(state: Research, ctx: Context):
    notes = [*state.get("findings", []), *(f"{topic}: not covered." for topic in state.get("lost", []))]
    reply = await ctx.llm.chat("\n".join([f"Write a report on: {state['question']}", *notes]))
    return {"report": reply.text}


branch = (
    StateGraph(Branch, output_schema=Found)
    .add_node("researcher", researcher)
    .add_node(note)
    .add_edge(START, "researcher")
    .add_edge("researcher", "note")
    .compile(name="branch")
)

graph = (
    StateGraph(Research)
    .add_node(plan, pool="llm")
    .add_node("investigate", branch, on_error="give_up")
    .add_node(give_up)
    .add_node(write, pool="llm")
    .add_edge(START, "plan")
    .add_conditional_edges("plan", fan_out, ["investigate"])
    .add_edge(["investigate"], "write")
    .compile(name="research")
)
