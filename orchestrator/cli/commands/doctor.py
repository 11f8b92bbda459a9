import sys

import click

from orchestrator.cli.common import app_option, json_option, print_json, url_option
from orchestrator.cli.text import say

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}


@click.command("doctor")
@app_option
@url_option
@json_option
def command(app: str | None, redis_url: str | None, as_json: bool) -> None:
    """Check the settings, the app, model keys, Redis and the processes. It exits 1 if it finds a problem."""
    from orchestrator.cli.setup_checks import examine

    findings = examine(app, redis_url)
    if as_json:
        print_json([finding._asdict() for finding in findings])
    else:
        for verdict, subject, text in findings:
            say(f"{verdict:<8}", fg=_COLOURS[verdict], nl=False)
            say(f"{subject}: {text}")
    sys.exit(int(any(finding.verdict == "problem" for finding in findings)))
