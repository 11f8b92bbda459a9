from typing import TYPE_CHECKING

import click

from orchestrator.cli.common import json_option, print_json, run_argument, with_client
from orchestrator.cli.text import say

if TYPE_CHECKING:
    from orchestrator.client import AsyncClient


@click.command("why")
@run_argument
@json_option
@with_client
async def command(client: "AsyncClient", run_id: str, as_json: bool) -> None:
    """Say why a run waits or has failed, and what would move it."""
    run = await client.get(run_id)
    if as_json:
        print_json({"id": run.id, "status": await run.status(), "why": await run.why()})
    else:
        say(await run.why())
