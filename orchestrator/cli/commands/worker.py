from importlib import import_module

import click

from orchestrator.cli.common import app_option, exit_now, start_role, url_option


@click.command("worker")
@click.option("--pool", default="llm,tool", show_default=True, help="The pools to serve, separated by commas.")
@click.option("--concurrency", type=click.IntRange(1), help="Nodes at once. [default: 5000; for cpu, one per core]")
@app_option
@url_option
def command(pool: str, concurrency: int | None, app: str | None, redis_url: str | None) -> None:
    """Run nodes as a Celery worker."""
    from orchestrator.app import load_app

    settings = start_role("worker", app=app, redis_url=redis_url)
    pools = [name.strip() for name in pool.split(",")]
    import_module("orchestrator.workers.main").run_worker(load_app(settings.app), settings, pools, concurrency)
    exit_now()
