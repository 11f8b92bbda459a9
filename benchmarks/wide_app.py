"""One graph for each feature that `benchmarks.wide` times. Each takes {"n": steps} and counts up to it."""

import os
from typing import Annotated, Any, TypedDict

from pydantic import BaseModel

from orchestrator import END, START, App, Context, Model, Plugin, Send, StateGraph, add_messages, interrupt
from orchestrator.llm import Price
from orchestrator.plugins import Audit, RateLimit, Suite

URL = os.environ.get("WIDE_MODEL", "http://127.0.0.1/v1")
TOKENS = 50


class Counter(TypedDict, total=False):
    n: int
    count: int
    payload: list[dict[str, Any]]
    messages: Annotated[list[Any], add_messages]


class Customer(BaseModel):
    name: str = "A customer"
    tags: list[str] = ["new", "eu"]


class Typed(BaseModel):
    n: int
    count: int = 0
    customer: Customer = Customer()


def counted(state: Counter) -> Counter:
    return {"count": state.get("count", 0) + 1}


async def count(state: Counter) -> Counter:
    return counted(state)


def count_in_place(state: Typed) -> Typed:
    state.count += 1
    return state


async def carry_a_megabyte(state: Counter) -> Counter:
    rows = {} if "payload" in state else {"payload": [{"id": row, "text": "x" * 1000} for row in range(1000)]}
    return counted(state) | rows  # type: ignore[return-value]


async def chat(state: Counter) -> Counter:
    return counted(state) | {"messages": [("user", "word " * 100)]}


async def approve(state: Counter) -> Counter:
    interrupt("go on?")
    return counted(state)


async def journalled(state: Counter, ctx: Context) -> Counter:
    return await ctx.once("count", count, state)


async def stream(state: Counter, ctx: Context) -> Counter:
    await ctx.llm.chat(f"{ctx.task_id}", model=ctx.metadata.get("model", "free"))
    return counted(state)


async def branch(state: Counter) -> None:
    return None


def again(state: Any) -> str:
    count, n = (state["count"], state["n"]) if isinstance(state, dict) else (state.count, state.n)
    return "step" if count < n else END


def loop(name: str, body: Any, schema: Any = Counter) -> Any:
    builder = StateGraph(schema).add_node("step", body, pool="llm").add_edge(START, "step")
    return builder.add_conditional_edges("step", again).compile(name=name, max_steps=10**6, max_visits=10**6)


def say_tokens(request: Any) -> str:
    return "word " * TOKENS


class Observer(Plugin):
    async def after_run(self, ctx: Any, error: Any) -> None:
        return None


inner = StateGraph(Counter).add_node(count).add_edge(START, "count").compile()
spread = StateGraph(Counter).add_node(branch).add_conditional_edges(START, lambda s: [Send("branch", {})] * s["n"])
plugins = [Suite(RateLimit({"free": 10**9}), Audit(), Observer())] if os.environ.get("WIDE_PLUGINS") else []
app = App(
    graphs=[
        loop("tuned", count),
        loop("plain-def", counted),
        loop("pydantic-def", count_in_place, Typed),
        loop("megabyte", carry_a_megabyte),
        loop("messages", chat),
        loop("subgraph", inner),
        loop("approvals", approve),
        loop("journal", journalled),
        loop("tokens", stream),
        spread.compile(name="fan-out"),
    ],
    models={
        "free": Model("free", base_url=URL),
        "limited": Model("limited", base_url=URL, rpm=10**8, tpm=10**12, concurrency=10**5, price=Price(1, 1)),
    },
    plugins=plugins,
)
