from typing import TYPE_CHECKING, Any

import click

from orchestrator.cli.common import follow_option, json_option, read_json, run_argument, with_client
from orchestrator.errors import InvalidInput

if TYPE_CHECKING:
    from orchestrator.client import AsyncClient


@click.command("resume")
@run_argument
@click.argument("answer", required=False)
@click.option("--id", "interrupt_id", help="The interrupt to answer, when several wait.")
@click.option("--by", envvar="USER", help="Who answers, for the record. [default: $USER]")
@click.option("--budget-usd", type=float, help="The run's new budget.")
@click.option("--budget-tokens", type=int)
@follow_option
@json_option
@with_client
async def command(
    client: "AsyncClient",
    run_id: str,
    answer: str | None,
    interrupt_id: str | None,
    follow: bool,
    as_json: bool,
    **flags: Any,
) -> int:
    """Answer a run's question, or let a paused run go on.

    ANSWER is JSON, @FILE, - for stdin, or plain text such as: yes
    """
    from orchestrator.cli.following import steer
    from orchestrator.engine.ids import is_interrupt_id

    answers = [] if answer is None else [read_json("The answer", answer, or_text=True)]
    if interrupt_id is not None:
        if not is_interrupt_id(interrupt_id) or not answers:
            raise InvalidInput("--id takes an interrupt's whole id, and an ANSWER. See: orchestrator runs --waiting")
        answers = [{interrupt_id: answers[0]}]
    options = {name: value for name, value in flags.items() if value is not None}
    return await steer(client, run_id, lambda run: run.resume(*answers, **options), then_follow=follow, as_json=as_json)
