import asyncio
import functools
import itertools
from typing import Literal, TypedDict

import pytest

from orchestrator import END, START, App, Command, RetryPolicy, StateGraph, Workflow
from orchestrator.app import load_app
from orchestrator.errors import GraphError, SetupError
from tests.graph.support import Log, chain, logs, raises


def one_node(**options):
    return StateGraph(Log).add_node("draft", logs("draft"), **options)


def started(**options):
    return one_node(**options).set_entry_point("draft")


class Unstorable(TypedDict):
    lock: asyncio.Lock


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: one_node().compile(), "no entry point.*'draft'"),
        (lambda: started().add_edge("draft", "darft").compile(), "no node 'darft'. Did you mean 'draft'"),
        (lambda: started().add_edge(["draft", "drafts"], END).compile(), "no node 'drafts'"),
        (lambda: started().add_edge([], "draft"), "starts at no node"),
        (lambda: started().add_edge(END, "draft").compile(), "no node '__end__'"),
        (lambda: started().add_conditional_edges("draft", len, {1: "drat"}).compile(), "path map.*'drat'"),
        (lambda: started().add_node("draft", logs("again")).compile(), "two nodes named 'draft'"),
        (lambda: started(on_error="rescue").compile(), "on_error of 'draft' names no node 'rescue'"),
        (lambda: started().compile(interrupt_before="drafty"), "no node 'drafty'"),
        (lambda: started().compile(max_steps=0), "max_steps"),
        (lambda: started(timeout=-1), "timeout"),
        (lambda: started(pool="a b"), "pool"),
        (lambda: started(retry_policy=3), "RetryPolicy"),
        (lambda: RetryPolicy(max_attempts=0), "max_attempts"),
        (lambda: started().add_node("child", started()), "not compiled"),
        (lambda: started().add_node("two", lambda state, config: None), r"not \(state, config\)"),
        (lambda: started().add_node(lambda state: None), "no name of its own"),
        (lambda: StateGraph(list), "TypedDict"),
        (lambda: StateGraph(Unstorable), "Field 'lock'"),
        (lambda: App([started().compile(name="a"), started().compile(name="a")]), "two graphs named 'a'"),
    ],
)
def test_a_mistake_in_a_declaration_is_named(declare, message):
    with pytest.raises(GraphError, match=message):
        declare()


class Agent:
    def __init__(self, name):
        self.name = name

    def plain(self, state):
        return {"log": [f"{self.name} plain"]}

    async def coroutine(self, state, ctx):
        return {"log": [f"{self.name} {ctx.node}"]}

    async def __call__(self, state):
        return {"log": [f"{self.name} called"]}

    def route(self, state):
        return "partial"


async def test_a_node_is_any_kind_of_callable_and_invoke_works_inside_a_loop():
    agent = Agent("ann")
    builder = StateGraph(Log).add_sequence([agent.plain, agent.coroutine, ("object", agent)]).set_entry_point("plain")
    builder.add_node("partial", functools.partial(Agent.coroutine, Agent("bob")))
    graph = builder.add_conditional_edges("object", agent.route).compile()
    expected = {"log": ["ann plain", "ann coroutine", "ann called", "bob partial"]}
    assert await graph.ainvoke({}) == graph.invoke({}) == list(graph.stream({}, stream_mode="values"))[-1] == expected


def test_input_and_output_schemas_narrow_what_goes_in_and_out():
    class Question(TypedDict):
        question: str

    class Answer(TypedDict):
        answer: str

    class Private(TypedDict):
        draft: str

    def finish(state: Private):
        return {"answer": repr(state)}

    builder = StateGraph(Log, input_schema=Question, output_schema=Answer)
    builder.add_sequence([("draft", lambda state: {"draft": "d", "value": 1}), finish]).set_entry_point("draft")
    assert builder.compile().invoke({"question": "q"}) == {"answer": "{'draft': 'd'}"}
    with pytest.raises(ValueError, match="no field 'value'"):
        builder.compile().invoke({"value": 1})


def test_a_workflow_runs_each_task_once_after_all_that_it_depends_on():
    workflow = Workflow(Log).add_task("report", logs("report"), depends_on=["fetch", "clean"])
    workflow.add_task("clean", logs("clean"), depends_on="fetch").add_task("fetch", logs("fetch"))
    assert workflow.compile().invoke()["log"] == ["fetch", "clean", "report"]


def test_a_workflow_may_be_longer_than_the_default_loop_guard():
    workflow = Workflow(Log).add_task("0", logs(0))
    for before, number in itertools.pairwise(range(80)):
        workflow.add_task(str(number), logs(number), depends_on=str(before))
    assert workflow.compile().invoke()["log"] == list(range(80))


def test_a_workflow_goes_on_after_a_tasks_fallback():
    workflow = Workflow(Log).add_task("fetch", raises(OSError()), on_error="cached").add_fallback("cached", logs("c"))
    assert workflow.add_task("report", logs("r"), depends_on="fetch").compile().invoke()["log"] == ["c", "r"]


def test_a_workflow_prints_its_cycle_and_names_an_unknown_task():
    workflow = Workflow().add_task("a", logs(1), depends_on="b")
    with pytest.raises(GraphError, match="depends on 'b', which is no task"):
        workflow.compile()
    with pytest.raises(GraphError, match="a -> b -> a"):
        workflow.add_task("b", logs(2), depends_on="a").compile()


def test_mermaid_shows_each_kind_of_edge_and_keeps_names_as_text():
    def jump(state) -> Command[Literal["end"]]:
        return Command(goto="end")

    builder = StateGraph(Log).add_node(jump, on_error='say "hi"').add_node('say "hi"', logs(1)).add_node("end", logs(2))
    builder.set_entry_point("jump").add_conditional_edges("end", lambda state: True, {True: END})
    lines = builder.compile().to_mermaid()
    assert {line.strip() for line in lines.splitlines()} >= {
        'n1["say #34;hi#34;"]',
        "__start__ --> n0",
        "n0 -.-> n2",
        'n0 -.->|"error"| n1',
        'n2 -.->|"True"| __end__',
    }


def test_an_app_file_serves_graphs_under_their_names_or_their_variables(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "two_graphs.py").write_text(
        "from tests.graph.support import *\n"
        "plain = chain(Log, logs(1), pool='gpu').compile()\n"
        "other = chain(Log, logs(1)).compile(name='named')\n"
    )
    app = load_app(str(tmp_path / "two_graphs.py"))
    assert (list(app.graphs), app.pools()) == (["plain", "named"], ["cpu", "gpu", "llm", "tool"])


@pytest.mark.parametrize(("source", "message"), [("x = 1", "no compiled graph"), ("\n1 / 0", r"\.py:2: ZeroDivision")])
def test_an_app_that_cannot_be_served_says_why(tmp_path, monkeypatch, source, message):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "bad_app.py").write_text(source)
    with pytest.raises(SetupError, match=message):
        load_app(str(tmp_path / "bad_app.py"))


def test_a_lifespan_opens_before_the_nodes_and_closes_after_them():
    happened = []

    async def lifespan():
        yield {"pool": "open"}
        happened.append("closed")

    graph = chain(Log, lambda state, ctx: happened.append(ctx.resources["pool"])).compile(name="g")
    App([graph], lifespan=lifespan)
    graph.invoke()
    assert happened == ["open", "closed"]


def test_a_router_on_start_may_be_async():
    async def choose(state):
        return state["value"]

    graph = one_node().add_conditional_edges(START, choose, {"go": "draft"}).compile()
    assert graph.invoke({"value": "go"})["log"] == ["draft"]
