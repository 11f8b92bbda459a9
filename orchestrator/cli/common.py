"""Options and set-up that commands share."""

import json
import os
import sys
from typing import TYPE_CHECKING, Any, NoReturn

import click

if TYPE_CHECKING:
    from orchestrator.settings import Settings

app_option = click.option("--app", help="The file or module with the graphs. [env: ORCHESTRATOR_APP]")
url_option = click.option("--redis-url", help="[env: ORCHESTRATOR_REDIS_URL; default: this folder's dev cluster]")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def start_role(role: str, **flags: Any) -> "Settings":
    from dotenv import load_dotenv

    from orchestrator.logs import configure_logging
    from orchestrator.settings import Settings

    load_dotenv(".env", encoding="utf-8-sig")  # for the app too, such as its model keys
    settings = Settings.load(**flags)
    configure_logging(settings.log_level, role)
    return settings


def exit_now() -> NoReturn:
    """Without waiting for threads in which user code is stuck."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)


def print_json(value: Any) -> None:
    import msgspec

    click.echo(json.dumps(msgspec.to_builtins(value), ensure_ascii=False, indent=2 if sys.stdout.isatty() else None))
