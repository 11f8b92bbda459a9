"""An app that lacks whatever the variable DROP names."""

import os

from faulty_app import State, after, before, gated, quick

from orchestrator import START, App, StateGraph

DROPPED = os.environ.get("DROP", "").split()


class WithExtra(State, total=False):
    extra: int


async def writes_extra(state):
    return {"log": ["before"]} if "field" in DROPPED else {"log": ["before"], "extra": 1}


def line(schema=State, first=before, work=gated, name="work"):
    builder = StateGraph(schema).add_node("before", first).add_node(name, work).add_node(after)
    return builder.add_edge(START, "before").add_edge("before", name).add_edge(name, "after").compile()


graphs = {
    "quick": line(work=quick),
    "still_fits": line(WithExtra if DROPPED else State),
    "loses_a_node": line(name="renamed" if "node" in DROPPED else "work"),
    "loses_a_field": line(State if "field" in DROPPED else WithExtra, writes_extra),
}
app = App(graphs if "graph" in DROPPED else graphs | {"goes": line()})
