from datetime import date, datetime
from typing import TYPE_CHECKING

import click

from orchestrator.cli.common import json_option, print_json, with_client
from orchestrator.cli.money import cost_of
from orchestrator.cli.text import table

if TYPE_CHECKING:
    from orchestrator.client import AsyncClient

_DAY = click.DateTime(["%Y-%m-%d"])


@click.command("usage")
@click.option("--by", default="user,graph,model,day", show_default=True, help="Any of these, and config.")
@click.option("--since", type=_DAY, help="The first day, in UTC.")
@click.option("--until", type=_DAY, help="The last day.")
@click.option("--user", help="Only this user.")
@json_option
@with_client
async def command(
    client: "AsyncClient", by: str, since: datetime | None, until: datetime | None, user: str | None, as_json: bool
) -> None:
    """Show tokens and cost by user, graph, model and day."""
    labels = by.replace(",", " ").split()
    first, last = since.date() if since else date.min, until.date() if until else date.max
    rows = await client.usage(labels, since=first, until=last, user_id=user)
    if as_json:
        return print_json(rows)
    table(
        (*map(str.title, labels), "Calls", "Estimated", "Input tokens", "Output tokens", "Cost"),
        (
            (
                *row.group.values(),
                *(f"{n:,}" for n in (row.calls, row.estimated_calls, row.input_tokens, row.output_tokens)),
                cost_of(row),
            )
            for row in rows
        ),
    )
