"""Counts in memory, until they are added to the cluster's totals in Redis.

Labels hold only names from the app's code, never ids or users' text.
"""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass

from orchestrator.graph.values import dumps

_SECONDS = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600, 3600)


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    help: str
    labels: tuple[str, ...]
    buckets: tuple[float, ...] = ()
    """Empty for a counter."""


RUNS = Metric("runs_total", "Runs that ended or stopped, by outcome.", ("graph", "outcome"))
STEPS = Metric("run_steps", "Steps of a run that ended.", ("graph",), (1, 2, 5, 10, 20, 50, 100, 500))
NODE_SECONDS = Metric("node_seconds", "Time of one attempt of a node.", ("graph", "node", "outcome"), _SECONDS)
QUEUE_SECONDS = Metric("task_queue_seconds", "Time from queueing a task to its start.", ("pool",), _SECONDS)
RECOVERIES = Metric("task_recoveries_total", "Tasks started again because their worker was lost.", ("pool",))
TOOL_CALLS = Metric("tool_calls_total", "Tool calls of agents, by outcome.", ("tool", "outcome"))
MODEL_SECONDS = Metric("model_seconds", "Time of one request to a model.", ("model", "outcome"), _SECONDS)
LIMIT_SECONDS = Metric("limit_wait_seconds", "Time that a call or node waited for its permit.", ("limit",), _SECONDS)
# A histogram with a negative bucket is shown without its sum.
FEEDBACK = Metric("feedback_score", "Scores that users gave to runs.", ("graph",), (0, 0.5, 1, 2, 3, 4, 5, 10))
METRICS = (RUNS, STEPS, NODE_SECONDS, QUEUE_SECONDS, RECOVERIES, TOOL_CALLS, MODEL_SECONDS, LIMIT_SECONDS, FEEDBACK)


class Tally:
    def __init__(self) -> None:
        self._cells: dict[tuple[Metric, tuple[str, ...]], dict[int, float]] = {}

    def add(self, metric: Metric, labels: tuple[str, ...], value: float = 1) -> None:
        """Cell -1 holds the sum, and the others each count one bucket."""
        if (cells := self._cells.get((metric, labels))) is None:
            cells = self._cells[metric, labels] = defaultdict(float)
        cells[-1] += value
        if metric.buckets:
            cells[bisect_left(metric.buckets, value)] += 1

    def take(self) -> list[tuple[str, int, float]]:
        """The request for `add_metrics.lua`: series, cell and amount."""
        taken, self._cells = self._cells, {}
        series = ((dumps([metric.name, *labels]).decode(), cells) for (metric, labels), cells in taken.items())
        return [(name, cell, amount) for name, cells in series for cell, amount in cells.items()]
