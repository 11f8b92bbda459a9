"""The worker side of a runtime with no queue: runs start in this process when stdin says so."""

import asyncio
import json
import sys
from collections.abc import Awaitable, Callable

from benchmarks.workloads import Job


async def serve(run_one: Callable[[Job], Awaitable[int]]) -> None:
    print("ready", flush=True)
    while line := await asyncio.to_thread(sys.stdin.readline):
        job, runs = json.loads(line)
        print(json.dumps(await asyncio.gather(*(run_one(job) for _ in range(runs)))), flush=True)
