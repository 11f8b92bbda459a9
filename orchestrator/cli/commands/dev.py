import click


@click.command("dev")
@click.argument("app", required=False)
@click.option("--port", type=click.IntRange(1, 65535), help="For the API. [default: 2024, or a free one]")
@click.option("--flower-port", type=click.IntRange(1, 65535), help="[default: 5555, or a free one]")
@click.option("--reload/--no-reload", default=True, help="Load the app again when its code or .env changes.")
def command(app: str | None, port: int | None, flower_port: int | None, reload: bool) -> None:
    """Run Redis, a coordinator, workers, the API and Flower for this folder.

    APP is a file or module, by default ORCHESTRATOR_APP. Runs are kept in .orchestrator/.
    """
    from orchestrator.cli.dev.supervisor import run_dev
    from orchestrator.settings import Settings

    run_dev(Settings.load(app=app), {"api": port, "flower": flower_port}, reload=reload)
