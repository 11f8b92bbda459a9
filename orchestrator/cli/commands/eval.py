from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from orchestrator.cli.common import json_option, print_json, with_client
from orchestrator.cli.text import brief, say
from orchestrator.errors import NoResult, WaitTimeout

if TYPE_CHECKING:
    from orchestrator.client import AsyncClient
    from orchestrator.client.handle import AsyncRun
    from orchestrator.testing.evaluation import Case, Comparison, Result


@click.command("eval")
@click.argument("graph")
@click.argument("cases", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--baseline", type=click.Path(dir_okay=False, path_type=Path), help="[default: in .orchestrator/evals]")
@click.option("--accept", is_flag=True, help="Record the cases that fail now as known failures.")
@click.option("--user", help="Run as this user, which decides a canary's share.")
@click.option(
    "--timeout", type=click.FloatRange(0, min_open=True), default=600, show_default=True, help="In all, seconds."
)
@json_option
@with_client
async def command(
    client: "AsyncClient",
    graph: str,
    cases: Path,
    baseline: Path | None,
    accept: bool,
    user: str | None,
    timeout: float,
    as_json: bool,
) -> int:
    """Run fixed cases, show what changed since the last time, and exit 1 on a regression."""
    import asyncio

    from orchestrator.testing.evaluation import Baseline, read_cases

    named, last = read_cases(cases), Baseline(baseline) if baseline else Baseline.usual(graph, cases)
    runs = await client.submit_many(graph, [case.input for case in named.values()], user_id=user)
    try:
        results = await asyncio.gather(*(_judge(*pair, timeout) for pair in zip(named.values(), runs, strict=True)))
    finally:  # nothing may go on spending, or wait for a person
        await asyncio.gather(*(run.cancel() for run in runs))
    comparisons = last.update({name: result for name, (result, _) in zip(named, results, strict=True)}, accept=accept)
    report = [
        {"name": item.name, "verdict": item.verdict, "run": run.id, "error": error, **item.now.model_dump()}
        for item, run, (_, error) in zip(comparisons, runs, results, strict=True)
    ]
    if as_json:
        print_json(report)
    else:
        for item, row in zip(comparisons, report, strict=True):
            _show(item, row)
        say(
            ", ".join(f"{verdict}: {count}" for verdict, count in Counter(item.verdict for item in comparisons).items())
        )
    return int(any(item.is_regression for item in comparisons))


async def _judge(case: "Case", run: "AsyncRun", timeout: float) -> "tuple[Result, str | None]":
    from orchestrator.testing.evaluation import Result

    try:
        return case.judge(await run.result(timeout)), None
    except (NoResult, WaitTimeout) as error:
        return Result(problems=["the run gave no result"]), str(error)


def _show(item: "Comparison", row: dict[str, Any]) -> None:
    say(f"{item.verdict:<13}  {brief(item.name)}", fg="red" if item.is_regression else None)
    before = item.before.seen if item.before else {}
    details = [*item.now.problems]
    for path, value in item.now.seen.items():
        if path in before and before[path] != value:
            details += [f"{path} was: {brief(before[path], 300)}", f"{path} now: {brief(value, 300)}"]
        elif item.now.problems:
            details.append(f"{path}: {brief(value, 300)}")
    if item.now.problems:
        details.append(row["error"] or f"orchestrator show {row['run']}")
    for line in details:
        say(f"{'':<15}{line}")
