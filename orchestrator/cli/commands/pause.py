from typing import TYPE_CHECKING

import click

from orchestrator.cli.common import json_option, run_argument, with_client

if TYPE_CHECKING:
    from orchestrator.client import AsyncClient


@click.command("pause")
@run_argument
@json_option
@with_client
async def command(client: "AsyncClient", run_id: str, as_json: bool) -> int:
    """Let a run's running nodes finish, and start no other until `resume`."""
    from orchestrator.cli.following import steer

    return await steer(client, run_id, lambda run: run.pause(), as_json=as_json)
