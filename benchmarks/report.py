"""Measurements as Markdown."""

import os
import platform
import statistics
from importlib.metadata import version

import psutil

from benchmarks.runtimes import RUNTIMES
from benchmarks.workloads import Workload

COLUMNS = {
    "wall": ("Wall s", ".3f"),
    "rate": ("Steps/s", ",.0f"),
    "cpu_total": ("CPU µs/step", ",.0f"),
    "cpu_client": ("client", ",.0f"),
    "cpu_coordinator": ("coordinator", ",.0f"),
    "cpu_workers": ("workers", ",.0f"),
    "cpu_store": ("store", ",.0f"),
    "stored": ("Stored KB", ",.0f"),
    "memory": ("Peak MB", ",.0f"),
    "other_load": ("Other load", ".2f"),
}


def heading(runtimes: list[str], rounds: int) -> str:
    packages = ", ".join(f"{name} {version(name)}" for name in dict.fromkeys(RUNTIMES[r].package for r in runtimes))
    machine = f"{os.cpu_count()} cores ({platform.machine()}), {psutil.virtual_memory().total / 2**30:.0f} GiB"
    return f"Median of {rounds}. {machine}, Python {platform.python_version()}, {packages}."


def table(name: str, workload: Workload, results: dict[str, list[dict]]) -> str:
    measured = {key for rounds in results.values() for result in rounds for key in result}
    keys = [key for key in COLUMNS if key in measured or key == "wall"]
    rows = [["Runtime", *(COLUMNS[key][0] for key in keys)], ["---", *["---:"] * len(keys)]]
    rows += [[runtime, *_cells(rounds, keys)] for runtime, rounds in results.items()]
    return "\n".join([f"### {name}: {workload}", "", *(f"| {' | '.join(row)} |" for row in rows)])


def _cells(rounds: list[dict], keys: list[str]) -> list[str]:
    # A median of only the rounds that finished would flatter the runtime.
    if outcomes := [result["outcome"] for result in rounds if "outcome" in result]:
        return [f"{outcomes[0]} ({len(outcomes)} of {len(rounds)})", *[""] * (len(keys) - 1)]
    columns = {key: [result[key] for result in rounds if key in result] for key in keys}
    return [format(statistics.median(values), COLUMNS[key][1]) if values else "" for key, values in columns.items()]
