"""Builds a random plan with either library, and runs it to its end.

What a node or router does depends on a digest of all that it can see, so any difference spreads to the final state.
"""

import asyncio
import json
import operator
import random
import time
import zlib
from collections import Counter
from typing import Annotated, TypedDict

import orchestrator
from tests.graph.random_plans import START, plan_for

SEEDS = [seed for seed in range(60) if seed not in (30, 34)]  # these two take thousands of tasks: see the slow test
FAILS = "two writes to a field with no reducer, or two removals of one message"
_LOOP_UNTIL, _SEND_UNTIL = 10, 16


class Flake(Exception):
    pass


class Ours:
    """`seen` counts the constructs that really ran."""

    api = orchestrator
    remove = staticmethod(orchestrator.RemoveMessage)

    def __init__(self, longest_delay=0.0):
        self.seen, self._longest_delay = Counter(), longest_delay

    def node(self, act, traits):
        def plain(state, ctx):
            time.sleep(random.random() * self._longest_delay)
            return act(state, ctx.attempt == 1)

        async def coroutine(state, ctx):
            await asyncio.sleep(random.random() * self._longest_delay)
            return act(state, ctx.attempt == 1)

        return coroutine if "async" in traits else plain

    def compile(self, builder, plan, **stops):
        return builder.compile(max_steps=500, max_visits=500, **stops)


def larger(left, right):
    return max(left, right)


def merge(left, right):
    return left | right


def mix(left, right):
    """Neither commutative nor associative, so the order of writes shows. 0 is what a subgraph did not write."""
    return (left * 31 + right) % 1_000_003 if right else left


def comparable(state):
    def pair(message):
        return [message["id"], message["content"]] if isinstance(message, dict) else [message.id, message.content]

    return {**state, "messages": [pair(message) for message in state.get("messages", ())]}


def digest(*parts):
    return zlib.crc32(json.dumps(parts, sort_keys=True).encode())


def input_for(seed):
    return {"seed": seed, "peak": 1}


def answer_to(question):
    return f"answer to {question}"


def _schemas(library, plan):
    given = {"seed": int, "peak": Annotated[int, larger], "note": str}
    returned = {
        "log": Annotated[list, operator.add],
        "messages": Annotated[list, library.api.add_messages],
        "peak": Annotated[int, larger],
        "order": Annotated[int, mix],
    }
    state = TypedDict("State", given | returned | {"merged": Annotated[dict, merge]}, total=False)
    narrow = {
        "input_schema": TypedDict("Input", given, total=False),
        "output_schema": TypedDict("Output", returned, total=False),
    }
    return state, narrow if plan.narrow else {}


def _sends(library, plan, targets, view):
    kinds = {step.name: "subgraph" if step.subgraph else "node" for step in plan.steps}
    sends = [library.api.Send(name, {"seed": view % 1000 + n}) for name in targets for n in range(1 + view % 2)]
    library.seen.update(f"Send to a {kinds[send.node]}" for send in sends)
    return sends


def _action(library, plan, step):
    api, name, traits, seen = library.api, plan.path + step.name, step.traits, library.seen

    def act(state, is_first_attempt):
        if "flaky" in traits and is_first_attempt:
            seen["retry"] += 1
            raise Flake
        visible = comparable(state)
        view = digest(name, visible)
        for turn in range(2 if "asks twice" in traits else "asks" in traits):
            view = digest(view, api.interrupt(f"{name} {view} {turn}"))
            seen["interrupt in a subgraph" if plan.path else "interrupt"] += 1
        update = {"log": [f"{name} {view}"], "order": 1 + view % 97, "peak": view % 1000, "merged": {name: view}}
        messages = [{"role": "user", "content": name, "id": f"m{view}"}] if "says" in traits else []
        if visible["messages"] and "rewrites" in traits:
            messages.append({"role": "user", "content": str(view), "id": visible["messages"][-1][0]})
            seen["message replaced"] += 1
        elif visible["messages"] and "removes" in traits:
            messages.append(library.remove(id=visible["messages"][0][0]))
            seen["message removed"] += 1
        update |= {"messages": messages} if messages else {}
        update |= {"note": str(view)} if "notes" in traits and "log" in state else {}
        seen.update([f"depth {plan.path.count('/')}", *(traits & {"defer"})])
        seen["schemas"] += plan.narrow and not plan.path
        if step.to_parent is not None:
            seen["Command to the parent"] += 1
            return api.Command(graph=api.Command.PARENT, update={"log": update["log"]}, goto=step.to_parent)
        if goto := step.goto[view % 2 :] + _sends(library, plan, step.sends, view):
            seen["Command"] += 1
            return api.Command(update=update, goto=goto)
        return update

    return library.node(act, traits)


def _router(library, plan, route):
    def choose(state):
        view, done = digest(route.source, comparable(state)), len(state.get("log", ()))
        done *= 1 + 2 * plan.path.count("/")  # loops and Sends multiply with each level
        chosen = route.forward[view % 2 :]
        if route.back and done < _LOOP_UNTIL:
            chosen.append(route.back)
            library.seen["loop"] += 1
        library.seen["path map" if route.mapped else "router"] += bool(chosen)
        chosen = [name.upper() for name in chosen] if route.mapped else chosen
        return chosen + _sends(library, plan, route.sends if done < _SEND_UNTIL else [], view)

    return choose


def build(library, plan):
    state, schemas = _schemas(library, plan)
    builder = library.api.StateGraph(state, **schemas)
    for step in plan.steps:
        action = build(library, step.subgraph) if step.subgraph else _action(library, plan, step)
        policy = library.api.RetryPolicy(initial_interval=0.001, jitter=False, retry_on=Flake)
        retry = policy if "flaky" in step.traits else None
        builder.add_node(step.name, action, defer="defer" in step.traits, retry_policy=retry)
    for source, target in [*plan.edges, *plan.joins]:
        builder.add_edge(source, target)
    for index, route in enumerate(plan.routes):
        router = _router(library, plan, route)
        router.__name__ = f"route_{index}"
        path_map = {step.name.upper(): step.name for step in plan.steps} if route.mapped else None
        builder.add_conditional_edges(route.source, router, path_map)
    return library.compile(builder, plan, interrupt_before=plan.before, interrupt_after=plan.after)


def run_in_process(seed, library=None):
    library, plan = library or Ours(), plan_for(seed)
    thread = build(library, plan).thread()
    try:
        state = thread.invoke(input_for(seed))
        while waiting := state.get("__interrupt__"):
            last = waiting[-1]  # one at a time, and not in the order of asking
            library.seen.update(f"interrupt_{when}" for when in (last.value if last.static else ()))
            state = thread.invoke(orchestrator.Command(resume={last.id: answer_to(last.value)}))
    except orchestrator.RunFailed as error:
        return as_failure(error)
    ran = {entry.split()[0] for entry in state["log"]}
    library.seen["join"] += any(ran >= {*sources, target} for sources, target in plan.joins)
    fixed = Counter(source for source, _ in plan.edges)
    library.seen["parallel edges"] += any(fixed[source] > 1 for source in ran | {START})
    return comparable(state)


def as_failure(error):
    if "both wrote 'note'" not in str(error) and "no message with the id" not in str(error):
        raise error
    return FAILS
