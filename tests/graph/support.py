import operator
from typing import Annotated, TypedDict

import pytest
from pydantic import BaseModel

from orchestrator import START, RetryPolicy, RunFailed, StateGraph

QUICKLY = {"initial_interval": 0.001, "jitter": False}
THREE_TRIES = RetryPolicy(max_attempts=3, **QUICKLY)


class Log(TypedDict, total=False):
    log: Annotated[list, operator.add]
    value: object


class Model(BaseModel):
    count: int
    notes: Annotated[list[str], operator.add] = []


def logs(entry):
    return lambda state: {"log": [entry]}


def raises(error):
    def node(state):
        raise error

    return node


def chain(schema, *functions, **options):
    """A builder with the nodes n0, n1, ... in a row. `options` go to each."""
    builder, previous = StateGraph(schema), START
    for index, function in enumerate(functions):
        builder.add_node(f"n{index}", function, **options).add_edge(previous, f"n{index}")
        previous = f"n{index}"
    return builder


def side_by_side(schema, **functions):
    builder = StateGraph(schema)
    for name, function in functions.items():
        builder.add_node(name, function).add_edge(START, name)
    return builder


def failure_of(graph, given=None):
    with pytest.raises(RunFailed) as raised:
        graph.invoke(given)
    return raised.value
