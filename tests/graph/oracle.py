"""The real LangGraph, running the same random plans."""

from collections import Counter
from functools import cache
from types import SimpleNamespace

from langchain_core.messages import RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import InvalidUpdateError
from langgraph.graph import StateGraph, add_messages
from langgraph.types import Command, RetryPolicy, Send, interrupt

from tests.graph.random_graphs import FAILS, Flake, answer_to, build, comparable, input_for
from tests.graph.random_plans import plan_for


class Theirs:
    api = SimpleNamespace(
        StateGraph=StateGraph,
        add_messages=add_messages,
        Command=Command,
        RetryPolicy=RetryPolicy,
        Send=Send,
        interrupt=interrupt,
    )
    remove = RemoveMessage

    def __init__(self):
        self.seen = Counter()

    def node(self, act, traits):
        failed = []

        def node(state):
            try:
                return act(state, not failed)
            except Flake:
                failed.append(True)
                raise

        return node

    def compile(self, builder, plan, **stops):
        return builder.compile(checkpointer=None if plan.path else InMemorySaver(), **stops)


@cache
def run_on_langgraph(seed):
    graph = build(Theirs(), plan_for(seed))
    # One task at a time, since LangGraph's threads can race so that a subgraph's error is lost.
    config = {"configurable": {"thread_id": "1"}, "recursion_limit": 500, "max_concurrency": 1}
    given = input_for(seed)
    try:
        for _ in range(1000):
            state = graph.invoke(given, config)
            waiting = state.pop("__interrupt__", ())
            if not waiting and not graph.get_state(config).tasks:
                return comparable(state)
            given = Command(resume={asked.id: answer_to(asked.value) for asked in waiting}) if waiting else None
    except (InvalidUpdateError, ValueError) as error:
        if "At key 'note'" not in str(error) and "delete a message" not in str(error):
            raise
        return FAILS
    raise AssertionError(f"LangGraph did not finish seed {seed}.")
