"""A graph after its checks: what the engine and the workers read."""

import hashlib
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from orchestrator.graph.control import END, START, RetryPolicy
from orchestrator.graph.schema import Schema
from orchestrator.graph.state import StateFields


@dataclass(frozen=True, slots=True, kw_only=True)
class Node:
    name: str
    function: Callable[..., Any] | None
    subgraph: "Graph | None"
    is_async: bool
    context_parameter: str | None
    schema: Schema | None
    """The state class that its first parameter names, if any."""
    destinations: tuple[str, ...] | None
    """Where its `Command` may go: () if it returns none, None if that is unknown."""
    pool: str
    model: str | None
    retry_policies: tuple[RetryPolicy, ...]
    timeout: float | None
    on_error: str | None
    defer: bool
    max_concurrency: int | None


@dataclass(frozen=True, slots=True)
class Router:
    function: Callable[..., Any]
    is_async: bool
    schema: Schema | None
    path_map: Mapping[Hashable, str] | None


@dataclass(frozen=True, slots=True)
class Join:
    sources: tuple[str, ...]
    target: str

    @property
    def key(self) -> str:
        return f"{'+'.join(self.sources)}>{self.target}"


@dataclass(frozen=True, slots=True)
class Edge:
    source: str
    target: str
    conditional: bool = False
    label: str | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class Graph:
    name: str | None
    fields: StateFields
    nodes: dict[str, Node]
    edges: dict[str, list[str]]
    routers: dict[str, list[Router]]
    joins: list[Join]
    max_steps: int
    max_visits: int
    max_concurrency: int | None = None
    interrupt_before: frozenset[str] = field(default_factory=frozenset)
    interrupt_after: frozenset[str] = field(default_factory=frozenset)

    def __repr__(self) -> str:
        return f"<graph {self.name or '(unnamed)'}: {', '.join(self.nodes)}>"

    def walk(self) -> Iterator[tuple[tuple[str, ...], Node]]:
        """Every node with its path, those of subgraphs too."""
        for name, node in self.nodes.items():
            yield (name,), node
            if node.subgraph:
                yield from (((name, *path), inner) for path, inner in node.subgraph.walk())

    def find(self, path: list[str]) -> "tuple[Graph, Node] | None":
        node = self.nodes.get(path[0])
        if node is None or len(path) == 1:
            return (self, node) if node else None
        return node.subgraph.find(path[1:]) if node.subgraph else None

    @cached_property
    def version(self) -> str:
        """Changes with the graph's shape, not with the code inside its nodes."""
        inner = [node.subgraph.version for node in self.nodes.values() if node.subgraph]
        shape = (list(self.nodes), list(self.fields.declared), self.possible_edges(), inner)
        return hashlib.blake2b(repr(shape).encode(), digest_size=6).hexdigest()

    def possible_edges(self) -> list[Edge]:
        edges = [Edge(source, target) for source, targets in self.edges.items() for target in targets]
        edges += [Edge(source, join.target) for join in self.joins for source in join.sources]
        for source, routers in self.routers.items():
            for router in routers:
                anywhere = {name: name for name in (*self.nodes, *([] if source == START else [END]))}
                for answer, target in (router.path_map or anywhere).items():
                    edges.append(Edge(source, target, True, None if answer == target else str(answer)))
        for name, node in self.nodes.items():
            edges += [Edge(name, target, True) for target in node.destinations or ()]
            if node.on_error:
                edges.append(Edge(name, node.on_error, True, "error"))
        with_exit = {edge.source for edge in edges if edge.label != "error"}
        return list(dict.fromkeys(edges + [Edge(name, END) for name in self.nodes if name not in with_exit]))
