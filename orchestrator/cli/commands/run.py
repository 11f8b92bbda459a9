from typing import TYPE_CHECKING, Any

import click

from orchestrator.cli.common import json_option, read_json, with_client

if TYPE_CHECKING:
    from orchestrator.client import AsyncClient


@click.command("run")
@click.argument("graph")
@click.argument("given", metavar="[JSON]", required=False)
@click.option("--detach", "-d", is_flag=True, help="Print the run's id and return.")
@click.option("--thread", "--thread-id", "thread_id", help="Continue this thread's state.")
@click.option("--if-busy", type=click.Choice(["enqueue", "reject", "interrupt", "rollback"]), help="[default: enqueue]")
@click.option("--user", "--user-id", "user_id")
@click.option("--priority", type=click.Choice(["high", "normal", "low"]), help="[default: normal]")
@click.option("--idempotency-key", help="The same key returns the same run.")
@click.option("--budget-usd", type=float, help="Pause the run once it has spent this much.")
@click.option("--budget-tokens", type=int)
@click.option("--timeout", type=float, help="Fail the run this many seconds after its start.")
@click.option("--metadata", metavar="JSON")
@json_option
@with_client
async def command(
    client: "AsyncClient", graph: str, given: str | None, detach: bool, as_json: bool, **flags: Any
) -> int:
    """Submit a run, follow it on stderr, and print its final state.

    JSON is the input, @FILE, or - for stdin. The exit status is 0 if the run succeeds, 1 if it fails or is cancelled,
    and 3 if it waits for a person. Ctrl-C leaves it running.
    """
    from orchestrator.cli import following

    options: Any = {name: value for name, value in flags.items() if value is not None}
    if "metadata" in options:
        options["metadata"] = read_json("--metadata", options["metadata"])
    run = await client.submit(graph, None if given is None else read_json("The input", given), **options)
    if not detach:
        return await following.follow(client, run, as_json=as_json)
    await following.hand_over(client, run, as_json=as_json)
    return 0
