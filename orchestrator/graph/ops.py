"""Changes to a state after reducers ran. Replaying them needs no user code."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from orchestrator.graph.messages import merge_messages
from orchestrator.graph.values import Json, Values, dumps, identical

_SHORT_TEXT = 64  # setting it anew is no larger than an append
_DIFF_DEPTH = 4


class Op(Struct, array_like=True, gc=False):
    """`messages` replaces and removes by id. `keep` drops all fields but the named ones, and has no path."""

    kind: Literal["set", "unset", "append", "messages", "keep"]
    path: list[str]
    value: Json = None


def apply(values: Values, ops: Iterable[Op]) -> Values:
    """The state after these changes. It shares with `values` whatever they left alone."""
    result = dict(values)
    copied: dict[int, Json] = {}  # containers made here, which later ops may change in place

    def own(container: Json) -> Json:
        if id(container) not in copied:
            container = container.copy()
            copied[id(container)] = container
        return container

    for op in ops:
        if op.kind == "keep":
            result = {name: result[name] for name in op.value if name in result}
            continue
        parent, key = result, op.path[-1]
        for part in op.path[:-1]:
            parent[part] = child = own(parent[part])
            parent = child
        if op.kind == "set":
            parent[key] = op.value
        elif op.kind == "unset":
            parent.pop(key, None)
        elif op.kind == "messages":
            parent[key] = merge_messages(parent.get(key) or [], op.value)
        elif isinstance(op.value, str):
            parent[key] += op.value
        else:
            parent[key] = items = own(parent.get(key) or [])
            items += op.value
    return result


def diff(path: list[str], old: Json, new: Json) -> list[Op]:
    """Ops that turn `old` into `new`, so that rewriting a value that only grew stores only the growth."""
    kind = type(new)
    if kind is type(old) and old:
        if kind is str and len(old) > _SHORT_TEXT and new.startswith(old):
            return [Op("append", path, new[len(old) :])]
        if kind is list and only_grew(old, new):
            return [Op("append", path, new[len(old) :])]
        if kind is dict and len(path) < _DIFF_DEPTH and list(new)[: len(old)] == list(old):
            ops = []
            for key, value in new.items():
                if key not in old:
                    ops.append(Op("set", [*path, key], value))
                elif not identical(old[key], value):
                    ops += diff([*path, key], old[key], value)
            if len(ops) <= 1 or len(dumps(ops)) < len(dumps(new)):
                return ops
    return [Op("set", path, new)]


def only_grew(old: Json, new: Json) -> bool:
    return type(old) is list and type(new) is list and identical(old, new[: len(old)])
