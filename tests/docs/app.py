"""The graphs that the manual's samples submit to."""

from typing import TypedDict

from orchestrator import START, Agent, App, Context, Model, StateGraph
from orchestrator.graphs import react, refund
from orchestrator.llm import Price


class Text(TypedDict, total=False):
    text: str
    summary: str


async def summarise(state: Text, ctx: Context):
    return {"summary": (await ctx.llm.chat(state["text"])).text}


summarising = StateGraph(Text).add_node(summarise, pool="llm").add_edge(START, "summarise").compile(name="summarise")
app = App(
    graphs=[react.graph, refund.graph, summarising, Agent("chat")],
    models={"default": Model("simulated", price=Price(1, 1))},
)
