import click

from orchestrator.cli.text import say

_SIMULATED_JOBS, _PAID_JOBS = 300, 3


@click.command("demo")
@click.option(
    "--model", metavar="NAME", help="A real model at OPENAI_BASE_URL, with OPENAI_API_KEY. This can cost money."
)
@click.option("--jobs", type=click.IntRange(1, 5000), help=f"[default: {_SIMULATED_JOBS}; with --model, {_PAID_JOBS}]")
def command(model: str | None, jobs: int | None) -> None:
    """Run agent jobs on a private cluster, and show what happened. It leaves nothing behind."""
    import asyncio

    from orchestrator.cli.demo.play import play
    from orchestrator.cli.demo.stage import check_key, demo_cluster
    from orchestrator.logs import configure_logging

    configure_logging("warning", "demo")
    if model is None:
        jobs = jobs or _SIMULATED_JOBS
        say(f"Running {jobs} ReAct agent jobs. The model is simulated: a scripted server on this machine, at no cost.")
    else:
        check_key(model)
        jobs = jobs or _PAID_JOBS
        say(f"Running {jobs} ReAct agent jobs on the real model {model}, about two calls each. Ctrl-C stops them.")
    say("Starting a private Redis, a coordinator, and Celery workers for the llm and tool pools.")
    with demo_cluster(model) as cluster:
        asyncio.run(play(cluster, jobs))
