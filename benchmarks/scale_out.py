"""How nodes with real work scale with workers, and what a waiting run stores: `python -m benchmarks.scale_out`.

This file is also the app that the workers load.
"""

import tempfile
import time
from typing import Any

import redis

from orchestrator import START, StateGraph, interrupt
from orchestrator.testing import Cluster

WAITING_RUNS = 2000


def compute(state: dict[str, Any]) -> None:
    until = time.thread_time() + 0.01
    while time.thread_time() < until:
        pass


def call_out(state: dict[str, Any]) -> None:
    time.sleep(0.1)


def ask(state: dict[str, Any]) -> None:
    interrupt("Go on?")


computing, calling, asking = (
    StateGraph(dict).add_node("work", work).add_edge(START, "work").compile(name=work.__name__)
    for work in (compute, call_out, ask)
)


def rate(cluster: Cluster, graph: str, runs: int) -> float:
    began = time.perf_counter()
    for run in cluster.client.submit_many(graph, [{}] * runs):
        run.wait()
    return runs / (time.perf_counter() - began)


def main() -> None:
    print("| Workers, 8 slots each | 10 ms of CPU, nodes/s | 100 ms of waiting, nodes/s |\n|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as folder, Cluster(__file__, folder, workers=[]) as cluster:
        for workers in (1, 2, 4):
            while len(cluster.workers) < workers:
                cluster.workers.append(cluster.start_worker(concurrency=8))
                cluster.workers[-1].wait_ready()
            print(f"| {workers} | {rate(cluster, 'compute', 400):.0f} | {rate(cluster, 'call_out', 400):.0f} |")
        with redis.from_url(cluster.url) as store:
            before = store.info("memory")["used_memory"]
            rate(cluster, "ask", WAITING_RUNS)
            each = (store.info("memory")["used_memory"] - before) / WAITING_RUNS
        print(f"\nA run that waits for an answer: {each:,.0f} bytes of Redis's memory.")


if __name__ == "__main__":
    main()
