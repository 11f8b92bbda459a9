"""Run workloads on each runtime in turn, on fresh servers, and print the medians as Markdown."""

import dataclasses
import json
import os
import sys
import tempfile
from importlib.metadata import PackageNotFoundError
from pathlib import Path

import click

from benchmarks import postgres, report
from benchmarks.runtimes import RUNTIMES, applies
from benchmarks.workloads import WORKLOADS, Workload
from orchestrator.local import Process

QUICK_WORKLOADS = ("throughput", "hop", "fanout", "history", "agents")
FAILED = "failed"


def measure(runtime: str, workload: Workload, timeout: float) -> dict:
    env = {name: value for name, value in os.environ.items() if not name.startswith("ORCHESTRATOR_")}
    env |= {"PYTHONPATH": str(Path(__file__).parent.parent), "LANGSMITH_TRACING": "false", "OTEL_SDK_DISABLED": "true"}
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        command = [sys.executable, "-m", "benchmarks.measure", runtime, json.dumps(vars(workload)), folder]
        process = Process(command, Path(folder, "measure.log"), env=env)
        try:
            if process.wait(timeout) == 0:
                return json.loads(Path(folder, "result.json").read_text())
        except TimeoutError:
            return {"outcome": f"over {timeout:g} s"}
        finally:
            process.stop(timeout=20)
        for log in sorted(Path(folder).glob("*.log")):
            click.echo(f"--- {log.name}\n{log.read_text(errors='replace')[-2000:]}", err=True)
        return {"outcome": FAILED}


@click.command(help=f"{__doc__} With no workload named: {', '.join(QUICK_WORKLOADS)}.")
@click.argument("workloads", nargs=-1, type=click.Choice(list(WORKLOADS)))
@click.option("--on", "chosen", multiple=True, type=click.Choice(list(RUNTIMES)), help="Repeatable. Default: all.")
@click.option("--rounds", default=3, type=click.IntRange(1), show_default=True, help="Measurements per median.")
@click.option("--runs", type=click.IntRange(1), help="Use this many runs in place of each workload's own number.")
@click.option("--timeout", default=300.0, show_default=True, help="Seconds for one measurement, with its start-up.")
def main(workloads: tuple[str, ...], chosen: tuple[str, ...], rounds: int, runs: int | None, timeout: float) -> None:
    runtimes = list(chosen or RUNTIMES)
    if sys.platform != "linux":
        raise click.ClickException("The benchmarks read Linux's process accounting. Run them on Linux.")
    if any(RUNTIMES[name].needs_postgres for name in runtimes) and not postgres.find_programs():
        raise click.ClickException(
            "The peers need Postgres. Run `sudo apt install postgresql`, or `--on orchestrator`."
        )
    try:
        click.echo(report.heading(runtimes, rounds))
    except PackageNotFoundError as error:
        raise click.ClickException(f"{error.name} is not installed. Run `make bench`.") from None
    failed = False
    for name in workloads or QUICK_WORKLOADS:
        workload = dataclasses.replace(WORKLOADS[name], runs=runs or WORKLOADS[name].runs)
        results: dict[str, list[dict]] = {runtime: [] for runtime in runtimes if applies(runtime, workload)}
        for number in range(1, rounds + 1):  # interleaved, so that a slow minute falls on every runtime
            for runtime, measured in results.items():
                measured.append(result := measure(runtime, workload, timeout))
                failed |= result.get("outcome") == FAILED
                outcome = result.get("outcome") or f"{result['wall']:.3f} s"
                click.echo(f"{name} {number}/{rounds} {runtime}: {outcome}", err=True)
        click.echo(f"\n{report.table(name, workload, results)}")
    sys.exit(failed)


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
