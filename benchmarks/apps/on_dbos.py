"""DBOS on Postgres, called directly with no queue: one async workflow per run, one step per node."""

import asyncio
import os

import uvloop
from dbos import DBOS

from benchmarks.apps.serve import serve
from benchmarks.workloads import node


@DBOS.step()
async def step(job, index):
    return await node(job, index)


@DBOS.workflow(name="graph")
async def graph(job):
    indexes = range(job["steps"])
    if job["shape"] == "fanout":
        return len(await asyncio.gather(*(step(job, i) for i in indexes)))
    return len([await step(job, i) for i in indexes])


async def main() -> None:
    DBOS(
        config={
            "name": "bench",
            "system_database_url": os.environ["BENCH_DATABASE"],
            "executor_id": f"worker-{os.getpid()}",
            "max_executor_threads": 20,  # one per pooled connection
            "enable_otlp": False,
            "log_level": "ERROR",
        }
    )
    DBOS.launch()

    async def run_one(job):
        return await graph(job)

    await serve(run_one)


if __name__ == "__main__":
    uvloop.run(main())
