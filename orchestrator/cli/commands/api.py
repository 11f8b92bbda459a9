import click

from orchestrator.cli.common import start_role, url_option


@click.command("api")
@click.option("--port", type=click.IntRange(0, 65535), default=2024, show_default=True, help="0 takes a free one.")
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but a loopback address needs a key first.")
@click.option(
    "--allow-origin", multiple=True, help="A web page's origin that may call the API. [env: ORCHESTRATOR_API_ORIGINS]"
)
@click.option("--allow-host", multiple=True, help="A name that the API is reached by. [env: ORCHESTRATOR_API_HOSTS]")
@url_option
def command(
    port: int, host: str, allow_origin: tuple[str, ...], allow_host: tuple[str, ...], redis_url: str | None
) -> None:
    """Serve the HTTP API. Any number may run."""
    from orchestrator.api.server import serve
    from orchestrator.api.settings import ApiSettings

    start_role("api", redis_url=redis_url)
    lists = {"api_origins": ",".join(allow_origin) or None, "api_hosts": ",".join(allow_host) or None}
    serve(ApiSettings.load(redis_url=redis_url, **lists), host, port)
