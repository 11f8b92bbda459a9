"""Rate and peak memory of `orchestrator batch run` as the file grows: python -m benchmarks.big_batch [ROWS ...]

Each size gets a fresh cluster with two workers and a one-node graph. The time covers checking the file, running it
and writing the results. Peak is the kernel's high-water mark of resident memory, so this needs Linux.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import TypedDict

import redis

from orchestrator import START, StateGraph


class Document(TypedDict, total=False):
    number: int
    text: str
    words: int


async def count(state: Document) -> Document:
    return {"words": len(state["text"].split())}


words = StateGraph(Document).add_node(count).add_edge(START, "count").compile(name="words")


def peak_mb(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def measure(rows: int, folder: Path) -> str:
    from orchestrator.testing import Cluster

    source, results = folder / "in.csv", folder / "out.jsonl"
    with source.open("w") as file:
        file.write("number,text\n")
        file.writelines(f"{number},{'word ' * (20 + number % 40)}end\n" for number in range(rows))
    with Cluster(__file__, folder / "cluster", workers=["tool", "tool"]) as cluster:
        command = [*cluster.command, "batch", "run", "words", source, "--out", results, "--redis-url", cluster.url]
        began = time.perf_counter()
        client = subprocess.Popen(command)
        _, status, usage = os.wait4(client.pid, 0)
        seconds = time.perf_counter() - began
        if status:
            sys.exit("The batch did not succeed.")
        peaks = (
            usage.ru_maxrss / 1024,
            peak_mb(cluster.coordinators[0].pid),
            max(peak_mb(w.pid) for w in cluster.workers),
        )
        stored = redis.Redis.from_url(cluster.url).info("memory")["used_memory"] / rows / 1000
        running = cluster.client.batches.list()[0].rate
    with results.open() as file:
        outputs = (json.loads(line)["output"] for line in file)
        for number, output in zip(range(rows), outputs, strict=True):
            if (output["number"], output["words"]) != (number, 21 + number % 40):
                sys.exit(f"Row {number + 1} is wrong: {output}")
    memory = " | ".join(f"{peak:.0f}" for peak in peaks)
    return f"| {rows:,} | {seconds:.1f} | {rows / seconds:,.0f} | {running:,.0f} | {memory} | {stored:.1f} |"


def main() -> None:
    print("| Rows | Seconds | Rows/s | Rows/s while running | Client MB | Coordinator MB | Worker MB | Redis kB/row |")
    print("|---" * 8 + "|", flush=True)
    for rows in [int(size) for size in sys.argv[1:]] or [10_000, 100_000]:
        with tempfile.TemporaryDirectory() as folder:
            print(measure(rows, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
