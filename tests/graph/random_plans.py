"""Random graphs as plain data, so that each library can build the same one.

The plans stay clear of the deliberate differences: a join's target always runs at least once, and a subgraph takes
and returns one field only where handing back all of it equals handing back what it wrote.
"""

import random
from dataclasses import dataclass, field

START = "__start__"


@dataclass
class Step:
    name: str
    traits: set[str] = field(default_factory=set)
    goto: list[str] = field(default_factory=list)
    sends: list[str] = field(default_factory=list)
    to_parent: list[str] | None = None
    subgraph: "Plan | None" = None


@dataclass
class Route:
    source: str
    forward: list[str]
    sends: list[str]
    back: str | None
    mapped: bool


@dataclass
class Plan:
    path: str
    steps: list[Step]
    edges: list[tuple[str, str]]
    joins: list[tuple[list[str], str]]
    routes: list[Route]
    before: list[str]
    after: list[str]
    narrow: bool
    """Whether it has input and output schemas of its own. A subgraph always does."""


_TRAITS = {"defer": 0.15, "asks": 0.12, "asks twice": 0.04, "flaky": 0.1, "async": 0.5, "says": 0.4, "rewrites": 0.2}


def plan_for(seed):
    return _plan(random.Random(seed), "", None)


def _plan(rng, path, parent_targets):
    depth = path.count("/")
    names = rng.sample("abcdefgh", rng.randint(2, 4) if depth else rng.randint(3, 7))  # not in the order of names

    def some(options, chance):
        return rng.sample(options, rng.randint(1, min(2, len(options)))) if options and rng.random() < chance else []

    edges, joins, routes, steps, certain = [], [], [], [], []
    for index, name in enumerate(names):
        earlier, later = names[:index], names[index + 1 :]
        sources = some([START, *earlier], 0.7) if index else [START]
        edges += [(source, name) for source in sources]
        if any(source == START or source in certain for source in sources):
            certain.append(name)
        candidates = earlier if name in certain else certain
        if len(candidates) > 1 and rng.random() < 0.4:
            joins.append((rng.sample(candidates, rng.randint(2, min(3, len(candidates)))), name))
        step = Step(name, {trait for trait, chance in _TRAITS.items() if rng.random() < chance})
        if depth < 2 and rng.random() < 0.18:
            step.traits &= {"defer"}
            step.subgraph = _plan(rng, f"{path}{name}/", later)
        else:
            step.goto, step.sends = some(later, 0.2), some(later, 0.12)
        steps.append(step)
        while rng.random() < 0.3:
            back = rng.choice([*earlier, name]) if rng.random() < 0.4 else None
            routes.append(Route(name, some(later, 0.7), some(later, 0.5), back, rng.random() < 0.5))
    if rng.random() < 0.25:
        routes.append(Route(START, some(names, 0.7), some(names, 0.6), None, rng.random() < 0.5))
    rng.choice(steps).traits.add("removes")
    for step in rng.sample(steps, 2 if rng.random() < 0.1 else 1):
        step.traits.add("notes")
    if parent_targets is not None and rng.random() < 0.3:
        # It runs alone, since LangGraph cancels whatever runs beside a command to the parent.
        for step in steps:
            step.traits.discard("defer")
        steps.append(Step("exit", {"defer"}, to_parent=some(parent_targets, 0.8)))
        edges.append((names[0], "exit"))
    return Plan(
        path, steps, edges, joins, routes, some(names, 0.15), some(names, 0.15), bool(depth or some(names, 0.4))
    )
