"""The workloads, and the node body that every runtime runs."""

import asyncio
import base64
import os
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

Job = dict[str, Any]
WORKERS = 2  # processes, for every runtime


@dataclass(frozen=True)
class Workload:
    shape: Literal["loop", "fanout", "history"]
    runs: int  # submitted at once
    steps: int  # per run; branches for "fanout"
    sleep: float = 0.0  # seconds that each node waits
    repeats: int = 1  # timings on one set of servers, of which the median counts
    kill: bool = False  # SIGKILL the worker halfway through the node, and time from the kill

    def job(self, marker: str = "") -> Job:
        """The input of one run. A node with a marker path writes its pid there."""
        return {"shape": self.shape, "steps": self.steps, "sleep": self.sleep, "marker": marker}

    def __str__(self) -> str:
        size = f"{self.runs:,} x {self.steps:,} {'branches' if self.shape == 'fanout' else 'steps'}"
        return size + (f" of {self.sleep:g} s" if self.sleep else " of 2 KB" if self.shape == "history" else "")


WORKLOADS = {
    "throughput": Workload("loop", runs=500, steps=10),
    "hop": Workload("loop", runs=1, steps=200, repeats=5),
    "fanout": Workload("fanout", runs=1, steps=1000),
    "history": Workload("history", runs=1, steps=300),
    "agents": Workload("loop", runs=1000, steps=5, sleep=1.0),
    "agents-x10": Workload("loop", runs=10_000, steps=5, sleep=1.0),
    "recovery": Workload("loop", runs=1, steps=1, sleep=3.0, kill=True),
}


async def node(job: Job, index: int) -> int | str:
    if job["marker"]:
        Path(job["marker"]).write_text(str(os.getpid()))
    if job["sleep"]:
        await asyncio.sleep(job["sleep"])
    if job["shape"] == "history":  # 2,048 characters that differ each time and compress poorly
        return base64.b64encode(random.Random(index).randbytes(1536)).decode()
    return index
