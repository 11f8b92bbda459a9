from typing import TYPE_CHECKING

import click

from orchestrator.cli.common import json_option, print_json, run_argument, with_client
from orchestrator.cli.money import cost_of
from orchestrator.cli.text import brief, duration, say, size

if TYPE_CHECKING:
    from orchestrator.client import AsyncClient


_MOST_TRACEBACKS = 3


@click.command("show")
@run_argument
@click.option("--all", "everything", is_flag=True, help="A row for each attempt of a wide step too.")
@click.option("--state", "with_state", is_flag=True, help="Print the latest state too.")
@json_option
@with_client
async def command(client: "AsyncClient", run_id: str, everything: bool, with_state: bool, as_json: bool) -> None:
    """Show the path that a run took, and each node's time, state size and error."""
    from orchestrator.cli.following import summary
    from orchestrator.cli.timeline import read_timeline

    run = await client.get(run_id)
    info, timeline, why = await run.info(), await read_timeline(run), await run.why()
    usage = await run.usage()
    if as_json:
        details = {"why": why, "path": timeline.path(), "attempts": timeline.attempts, "state": dict(await run.state())}
        print_json(await summary(run) | details | {"checkpoints": timeline.checkpoints, "usage": usage})
        return
    say(f"Run {info.id} of {info.graph}: {info.status}", bold=True)
    say(f"Thread {info.thread_id}" + (f", user {info.user_id}" if info.user_id else ""))
    took = duration(max(0, (info.updated_at - info.created_at).total_seconds()))
    created = f"{info.created_at.astimezone():%Y-%m-%d %H:%M:%S %Z}"
    say(f"Submitted {created}, last changed {took} later. State: {size(timeline.state_bytes)}")
    if usage.calls:
        say(f"Model calls: {usage.calls:,}. Tokens: {usage.spent_tokens:,}. Cost: {cost_of(usage)}")
    timeline.print_path()
    say()
    timeline.print_table(everything=everything)
    for asked in await run.interrupts():
        say(f"\nInterrupt {asked.id} in {asked.node}: {brief(asked.value, None)}")
    # One for each place and kind of error, the latest last.
    failed = {(error.get("node"), error["kind"]): attempt for attempt in timeline.attempts if (error := attempt.error)}
    traces = {place: (attempt.error or {}).get("traceback") for place, attempt in failed.items()}
    if failure := info.error:
        traces.pop((failure.node, failure.kind), None)
        traces[failure.node, failure.kind] = failure.traceback
    for (node, kind), trace in list(traces.items())[-_MOST_TRACEBACKS:]:
        if trace:
            say(f"\nIn {node}:\n{trace.rstrip()}" if node else f"\n{trace.rstrip()}")
        if attempt := failed.get((node, kind)):
            if attempt.subgraph_state:
                say(f"Its subgraph's state: {brief(attempt.subgraph_state, 200)}")
            before = (attempt.outer_step or attempt.step) - 1
            say(f"To start from before it: orchestrator fork {run.id} --step {before} [JSON]")
    if with_state:
        say()
        print_json(dict(await run.state()))
    say(f"\n{why}")
