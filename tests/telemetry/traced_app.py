import os

from opentelemetry import trace

from orchestrator import START, Agent, App, MessagesState, Model, StateGraph, tool
from orchestrator.llm import Price


@tool
def look_up(city: str) -> str:
    """Weather."""
    with trace.get_tracer("own").start_as_current_span("own span"):
        return "drizzle"


agent = Agent("forecaster", tools=[look_up])
outer = StateGraph(MessagesState).add_node("inner", agent).add_node("crunch", lambda state: None, pool="cpu")
model = Model("m", base_url=os.environ["MODEL_URL"], api_key="sk-a-key-that-must-stay-hidden", price=Price(1000, 1000))
app = App(
    [outer.add_edge(START, "inner").add_edge("inner", "crunch").compile(name="outer"), agent], models={"default": model}
)
