import click

from orchestrator.cli.common import app_option, exit_now, start_role, url_option


@click.command("coordinator")
@app_option
@url_option
def command(app: str | None, redis_url: str | None) -> None:
    """Advance runs and decide their routes. Any number may run."""
    from orchestrator.app import load_app
    from orchestrator.coordinator import run_coordinator

    settings = start_role("coordinator", app=app, redis_url=redis_url)
    run_coordinator(load_app(settings.app), settings)
    exit_now()
