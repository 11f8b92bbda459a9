"""Whether a run that an earlier version of a graph began can go on with this one."""

from orchestrator.engine.ledger import Ledger
from orchestrator.engine.records import Cursor, Result
from orchestrator.graph.control import END
from orchestrator.graph.spec import Graph
from orchestrator.graph.values import Unstorable, Values


class Misfit(Exception):
    """The run must wait for code that fits it. The message is a clause that says why."""


def check_fit(graph: Graph, ledger: Ledger, cursor: Cursor, path: str = "") -> None:
    head, checkpoint, values = ledger.positions[cursor.head]
    for name, value in values.items():
        if name not in graph.fields:
            raise Misfit(f"its field {path + name!r} is gone")
        try:
            codec = graph.fields[name].codec
            if value is not None:
                codec.decode(value) if codec.converts else codec.accept(value)
        except (ValueError, Unstorable):
            raise Misfit(f"its field {path + name!r} holds a value that no longer fits its type") from None
    for name in checkpoint.deferred:
        if name not in graph.nodes:
            raise Misfit(f"its deferred node {path + name!r} is gone")
    for index, call in enumerate(checkpoint.next):
        task = ledger.tasks.get(f"{checkpoint.origin or head}.{index}")
        name = task.fallbacks[-1] if task and task.fallbacks else call.node
        if name == END:
            continue
        if (node := graph.nodes.get(name)) is None:
            raise Misfit(f"its next node {path + name!r} is gone")
        if task and task.result:
            check_writes(graph, task.result)
        if task and task.child:
            if node.subgraph is None:
                raise Misfit(f"its node {path + name!r} is no longer a subgraph")
            check_fit(node.subgraph, ledger, task.child, f"{path}{name}/")


def check_input(graph: Graph, given: Values) -> None:
    """The client refuses unknown fields, so one that arrives here is known to another version."""
    if not graph.fields.input.is_open:
        for name in given.keys() - graph.fields.input.fields.keys():
            raise Misfit(f"its input has the field {name!r}, which this version lacks")


def check_writes(graph: Graph, result: Result) -> None:
    """The worker refuses unknown fields, so one that arrives here was written by another version."""
    for write in result.writes:
        if write.field not in graph.fields:
            raise Misfit(f"a node wrote the field {write.field!r}, which this version lacks")
