"""Limits on how many nodes run at once, across the whole cluster."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from orchestrator.engine.messages import Assignment
from orchestrator.errors import GraphError
from orchestrator.llm.metering import Plan


@dataclass(frozen=True, kw_only=True)
class Caps:
    per_user: int | None = None
    users: Mapping[str, int] = field(default_factory=dict)
    """For these users, in place of `per_user`."""
    graphs: Mapping[str, int] = field(default_factory=dict)
    nodes: Mapping[str, int] = field(default_factory=dict)
    """By "graph.node", as Flower names them."""

    def __post_init__(self) -> None:
        for cap in (self.per_user, *self.users.values(), *self.graphs.values(), *self.nodes.values()):
            if cap is not None and not (type(cap) is int and cap > 0):
                raise GraphError(f"A cap is a whole number above 0, not {cap!r}.")

    def plans(self, assignment: Assignment) -> Iterator[Plan]:
        """The user's comes first, so that one user's backlog waits without holding a place that others share."""
        user, graph = assignment.run.user_id, assignment.run.graph
        node = f"{graph}.{assignment.node}"
        caps = (
            ("user", user, user and self.users.get(user, self.per_user)),
            ("graph", graph, self.graphs.get(graph)),
            ("node", node, self.nodes.get(node)),
        )
        for kind, name, cap in caps:
            if isinstance(cap, int):
                yield Plan(f"{kind}:{name}", f"the {kind} {name!r}", concurrency=cap)
