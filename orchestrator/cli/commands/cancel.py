from contextlib import suppress
from typing import TYPE_CHECKING

import click

from orchestrator.cli.common import json_option, run_argument, with_client

if TYPE_CHECKING:
    from orchestrator.client import AsyncClient
    from orchestrator.client.handle import AsyncRun


_PATIENCE = 3


@click.command("cancel")
@run_argument
@json_option
@with_client
async def command(client: "AsyncClient", run_id: str, as_json: bool) -> int:
    """End a run. Its state is kept, and `retry` can continue it."""
    from orchestrator.cli.following import steer

    return await steer(client, run_id, _cancel, as_json=as_json)


async def _cancel(run: "AsyncRun") -> None:
    await run.cancel()
    with suppress(TimeoutError):  # the request is stored, and the report says what holds it up
        await run.wait(_PATIENCE)
