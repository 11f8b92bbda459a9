from typing import TYPE_CHECKING, Any

import click

from orchestrator.cli.common import json_option, print_json, with_client
from orchestrator.cli.text import note

if TYPE_CHECKING:
    from orchestrator.client import AsyncClient


_STATUSES = ("queued", "running", "cancelling", "interrupted", "paused", "succeeded", "failed", "cancelled")


@click.command("runs")
@click.option("--waiting", is_flag=True, help="The approval inbox: each question that waits for an answer.")
@click.option("--status", type=click.Choice(_STATUSES))
@click.option("--graph")
@click.option("--user", "--user-id", "user_id")
@click.option("--thread", "--thread-id", "thread_id")
@click.option("--batch", "--batch-id", "batch_id")
@click.option("--limit", type=click.IntRange(1), default=50, show_default=True, help="The most runs to list.")
@click.option("--before", metavar="RUN", help="Only runs older than this one.")
@json_option
@with_client
async def command(
    client: "AsyncClient", waiting: bool, limit: int, before: str | None, as_json: bool, **filters: Any
) -> None:
    """List runs, newest first."""
    from orchestrator.cli import listing

    if waiting and filters["status"]:
        raise click.UsageError("--waiting and --status do not go together.")
    filters["before"] = before and (await (await client.get(before)).info()).created_at
    found = await (listing.asking if waiting else listing.matching)(client, limit + 1, filters)
    if as_json:
        print_json([listing.as_json(*entry) for entry in found[:limit]])
    elif not found:
        note("No run waits for an answer." if waiting else "No run matches.")
    else:
        (listing.print_questions if waiting else listing.print_runs)(found[:limit])
    if len(found) > limit:
        note(f"There are more. For the next page, add: --before {found[limit - 1].info.id}", dim=True)
