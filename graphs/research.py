"""Splits a topic into questions, answers them in parallel, and reports on those that were answered.

orchestrator run research '{"topic": "Heat pumps in cold climates"}'
"""

import operator
from typing import Annotated, Any, Required, TypedDict

from pydantic import BaseModel, Field

from orchestrator import START, Context, OrchestratorError, Send, StateGraph


class Topic(TypedDict):
    topic: Required[str]


class Research(Topic, total=False):
    questions: list[str]
    findings: Annotated[list[dict[str, str]], operator.add]
    lost: Annotated[list[dict[str, str]], operator.add]
    report: str


class Branch(Topic):
    question: str


class Plan(BaseModel):
    questions: list[str] = Field(min_length=1, max_length=8)


async def plan(state: Research, ctx: Context) -> Research:
    """Changes the state in place, since that overwrites what an earlier run on the thread found."""
    prompt = f"List up to five separate questions that a report on this topic must answer: {state['topic']}"
    state["questions"] = (await ctx.llm.chat(prompt, output=Plan)).parsed.questions
    state["findings"], state["lost"] = [], []
    return state


def fan_out(state: Research) -> list[Send]:
    return [Send("investigate", {"topic": state["topic"], "question": question}) for question in state["questions"]]


async def investigate(state: Branch, ctx: Context) -> dict[str, Any]:
    reply = await ctx.llm.chat(f"For a report on {state['topic']}, answer in one paragraph: {state['question']}")
    return {"findings": [{"question": state["question"], "answer": reply.text}]}


def give_up(state: Branch, ctx: Context) -> dict[str, Any]:
    return {"lost": [{"question": state["question"], "error": str(ctx.error)}]}


async def write(state: Research, ctx: Context) -> dict[str, str]:
    if not state["findings"]:
        raise OrchestratorError(f"No question was answered. The first failed with {state['lost'][0]['error']}")
    notes = [f"{finding['question']}\n{finding['answer']}" for finding in state["findings"]]
    notes += [f"{branch['question']}\nUnanswered. Say so in the report." for branch in state["lost"]]
    reply = await ctx.llm.chat("\n\n".join([f"Write a short report on {state['topic']} from these notes.", *notes]))
    return {"report": reply.text}


graph = (
    StateGraph(Research, input_schema=Topic)
    .add_node(plan, pool="llm")
    .add_node(investigate, pool="llm", timeout=120, max_concurrency=4, on_error="give_up")
    .add_node(give_up)
    .add_node(write, pool="llm")
    .add_edge(START, "plan")
    .add_conditional_edges("plan", fan_out, ["investigate"])
    .add_edge(["investigate"], "write")  # a join, which a branch that took its error route also reaches
    .compile(name="research")
)
