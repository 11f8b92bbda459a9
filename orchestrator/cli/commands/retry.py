from typing import TYPE_CHECKING

import click

from orchestrator.cli.common import follow_option, json_option, run_argument, with_client

if TYPE_CHECKING:
    from orchestrator.client import AsyncClient


@click.command("retry")
@run_argument
@follow_option
@json_option
@with_client
async def command(client: "AsyncClient", run_id: str, follow: bool, as_json: bool) -> int:
    """Continue a failed or cancelled run. Only what did not finish runs again."""
    from orchestrator.cli.following import steer

    return await steer(client, run_id, lambda run: run.retry(), then_follow=follow, as_json=as_json)
