import os
from importlib import import_module

import click

from orchestrator.cli.common import exit_now, start_role, url_option


@click.command("flower")
@click.option("--port", type=click.IntRange(0, 65535), default=5555, show_default=True)
@click.option("--host", default="127.0.0.1", show_default=True, help="Off loopback it needs a login.")
@url_option
def command(port: int, host: str, redis_url: str | None) -> None:
    """Show workers, tasks and queues in Flower, read-only.

    ORCHESTRATOR_FLOWER_AUTH=user:password sets its login.
    """
    settings = start_role("flower", redis_url=redis_url)
    login = os.environ.get("ORCHESTRATOR_FLOWER_AUTH")
    import_module("orchestrator.workers.flower").run_flower(settings, host, port, login)
    exit_now()
