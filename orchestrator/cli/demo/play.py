"""Runs the demo's jobs, shows their progress, and prints what came of them."""

import asyncio
import time

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from orchestrator.cli.demo.jobs import questions
from orchestrator.cli.text import brief, duration, say
from orchestrator.cli.timeline import read_timeline
from orchestrator.client import AsyncClient
from orchestrator.client.handle import AsyncRun
from orchestrator.engine.records import Status
from orchestrator.errors import NoResult, Unavailable
from orchestrator.local import LocalCluster

_EXAMPLES = 3
_NEXT = """
Try next:
  orchestrator init my-app          a small app of your own, with a test
  orchestrator dev app.py           its cluster, with the run viewer and Flower
  orchestrator demo --model NAME    a few of these jobs on a real model (OPENAI_API_KEY, OPENAI_BASE_URL)"""


async def play(cluster: LocalCluster, count: int) -> None:
    asked, began = questions(count), time.monotonic()
    async with AsyncClient(cluster.url) as client:
        runs = await client.submit_many("react", [{"messages": [{"role": "user", "content": it}]} for it in asked])
        statuses = await _watch(cluster, runs)
        failed = [run for run, status in zip(runs, statuses, strict=True) if status is not Status.SUCCEEDED]
        if failed:
            raise NoResult(
                f"{len(failed)} of {count} jobs did not succeed. The first: {(await failed[0].info()).error}"
            )
        took, steps = time.monotonic() - began, sum(info.steps for info in await client.runs(limit=count))
        say(
            f"\n{count} of {count} jobs succeeded in {duration(took)}: {steps:,} steps, each stored in Redis.",
            bold=True,
        )
        examples = runs[:_EXAMPLES]
        for question, run in zip(asked, examples, strict=False):
            say(f"\n  Q: {question}\n  A: {brief((await run.result())['messages'][-1]['content'], 300)}")
        timeline = await read_timeline(examples[-1])
    say("\nThe last of those, as `orchestrator show` prints it:", bold=True)
    timeline.print_path()
    timeline.print_table()
    say(_NEXT)


async def _watch(cluster: LocalCluster, runs: list[AsyncRun]) -> list[Status]:
    waits = [asyncio.create_task(run.wait()) for run in runs]
    columns = TextColumn("Jobs"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    try:
        with Progress(*columns) as progress:
            bar, pending = progress.add_task("", total=len(runs)), set(waits)
            while pending:
                _, pending = await asyncio.wait(pending, timeout=0.1)
                progress.update(bar, completed=len(runs) - len(pending))
                for process in (cluster.redis.process, *cluster.processes):
                    if not process.alive:
                        raise Unavailable(f"The demo's {process.name} has ended. Its last line: {process.log_tail(1)}")
        return [wait.result() for wait in waits]
    finally:
        for wait in waits:
            wait.cancel()
