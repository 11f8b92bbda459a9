"""How each runtime is started on fresh servers and given runs."""

import asyncio
import json
import os
import subprocess
import sys
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from benchmarks.apps.shapes import first_state
from benchmarks.postgres import database_bytes, postgres
from benchmarks.workloads import WORKERS, Job, Workload


@dataclass(frozen=True)
class Started:
    run: Callable[[Job, int], Awaitable[list[int]]]  # starts that many runs at once; returns the steps that each took
    pids: dict[str, list[int]]  # by role
    stored_bytes: Callable[[], int] | None = None


@dataclass(frozen=True)
class Cluster:
    """One coordinator and the workers, with default settings."""

    package: str = "stategraph-orchestrator"
    durable: bool = True
    needs_postgres: bool = False

    def start(self, root: Path, workload: Workload, cleanup: ExitStack) -> Started:
        import redis

        from orchestrator import AsyncClient
        from orchestrator.local import LocalCluster

        cluster = cleanup.enter_context(LocalCluster("benchmarks.apps.on_orchestrator", root / "cluster", log_to=root))
        coordinator, workers = cluster.start_coordinator(), [cluster.start_worker() for _ in range(WORKERS)]
        for process in cluster.processes:
            process.wait_ready()
        client = AsyncClient(cluster.url)

        async def run(job: Job, runs: int) -> list[int]:
            handles = await client.submit_many(job["shape"], [first_state(job)] * runs)
            return [state["count"] for state in await asyncio.gather(*(handle.result() for handle in handles))]

        def stored_bytes() -> int:
            with redis.from_url(cluster.url) as server, server.pipeline(transaction=False) as sizes:
                for key in set(server.scan_iter(count=1000)):
                    sizes.memory_usage(key, samples=0)
                return sum(size or 0 for size in sizes.execute())

        pids = {"store": [cluster.redis.pid], "coordinator": [coordinator.pid], "workers": [w.pid for w in workers]}
        return Started(run, pids, stored_bytes)


@dataclass(frozen=True)
class Library:
    """A runtime with no queue: each worker process starts its share of the runs itself."""

    package: str
    module: str
    durable: bool
    args: tuple[str, ...] = ()

    @property
    def needs_postgres(self) -> bool:
        return self.durable

    def start(self, root: Path, workload: Workload, cleanup: ExitStack) -> Started:
        url, pids = "", {}
        if self.durable:
            url, server = cleanup.enter_context(postgres(root))
            pids["store"] = [server]
        env = os.environ | {"BENCH_DATABASE": url, "BENCH_SHAPE": workload.shape}
        workers = [self._start_worker(env, cleanup) for _ in range(WORKERS)]  # in turn, so migrations do not race
        pids["workers"] = [worker.pid for worker in workers]

        async def run(job: Job, runs: int) -> list[int]:
            asked = (_ask(worker, job, len(range(i, runs, WORKERS))) for i, worker in enumerate(workers))
            return [count for share in await asyncio.gather(*asked) for count in share]

        return Started(run, pids, (lambda: database_bytes(url)) if url else None)

    def _start_worker(self, env: dict[str, str], cleanup: ExitStack) -> subprocess.Popen[str]:
        command = [sys.executable, "-m", f"benchmarks.apps.{self.module}", *self.args]
        worker = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        cleanup.enter_context(worker)
        cleanup.callback(worker.kill)
        if worker.stdout.readline() != "ready\n":
            raise RuntimeError(f"{self.module} did not start")
        return worker


class RunsLost(Exception):
    """A worker died, and no other process knows of its runs."""


async def _ask(worker: subprocess.Popen[str], job: Job, runs: int) -> list[int]:
    print(json.dumps([job, runs]), file=worker.stdin, flush=True)
    if line := await asyncio.to_thread(worker.stdout.readline):
        return json.loads(line)
    raise RunsLost


RUNTIMES: dict[str, Cluster | Library] = {
    "orchestrator": Cluster(),
    "langgraph-postgres": Library("langgraph", "on_langgraph", durable=True),
    "langgraph-delta": Library("langgraph", "on_langgraph", durable=True, args=("--delta",)),
    "dbos": Library("dbos", "on_dbos", durable=True),
    "orchestrator-invoke": Library("stategraph-orchestrator", "on_orchestrator", durable=False),
    "langgraph-memory": Library("langgraph", "on_langgraph", durable=False),
}


def applies(runtime: str, workload: Workload) -> bool:
    if runtime == "langgraph-delta":  # without a list in the state, it is langgraph-postgres again
        return workload.shape != "loop"
    return RUNTIMES[runtime].durable or not workload.kill
