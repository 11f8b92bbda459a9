"""Whether anything piles up over many runs: in a process, or in Redis. Exits with 1 if so."""

import argparse
import asyncio
import operator
import statistics
import sys
import tempfile
import time
from typing import Annotated, Any, TypedDict

import psutil
import redis
import uvloop

from orchestrator import START, AsyncClient, Context, Send, StateGraph
from orchestrator.testing import Cluster

_SAMPLES = 20
_WAVE = 500
_GROWTH_BYTES_PER_RUN = 32  # less than the smallest thing that a run could leave behind, a string with its id
_IN_MOTION = ("tasks", "timers", "work:*", "journal:*", "held:*", "turns:*", "admitted:*", "backlog:*", "lanes:*")


class Job(TypedDict, total=False):
    number: int
    parts: Annotated[list[int], operator.add]
    total: int


async def split(state: Job) -> None:
    return None


async def part(state: Job, ctx: Context) -> Job:
    async def double() -> int:
        return 2 * state["number"]

    return {"parts": [await ctx.once("double", double)]}


def add_up(state: Job) -> Job:
    return {"total": sum(state["parts"])}


graph = (
    StateGraph(Job)
    .add_node("split", split)
    .add_node("part", part)
    .add_node("add_up", add_up)
    .add_edge(START, "split")
    .add_conditional_edges("split", lambda state: [Send("part", {"number": state["number"] + n}) for n in (0, 1)])
    .add_edge("part", "add_up")
    .compile(name="soak")
)


async def run_wave(client: AsyncClient, numbers: range) -> None:
    runs = await client.submit_many("soak", [{"number": number} for number in numbers])
    for number, state in zip(numbers, await asyncio.gather(*(run.result(600) for run in runs)), strict=True):
        if state["total"] != 4 * number + 2:
            raise SystemExit(f"Run {number} gave {state}.")


async def sample_memory(cluster: Cluster, runs: int) -> dict[int, list[int]]:
    """Each process's resident bytes, by the number of runs that had finished."""
    processes = [psutil.Process(process.pid) for process in cluster.processes]
    samples, done, began = {}, 0, time.monotonic()
    print(f"{'runs':>8}{'seconds':>9}" + "".join(f"{process.name:>15}" for process in cluster.processes) + "  (MB)")
    async with AsyncClient(cluster.url) as client:
        for target in (runs * number // _SAMPLES for number in range(1, _SAMPLES + 1)):
            for start in range(done, target, _WAVE):
                await run_wave(client, range(start, min(start + _WAVE, target)))
            done = target
            sizes = samples[done] = [process.memory_info().rss for process in processes]
            row = "".join(f"{size / 1e6:>15.1f}" for size in sizes)
            print(f"{done:>8}{time.monotonic() - began:>9.0f}{row}", flush=True)
    return samples


def report_growth(names: list[str], samples: dict[int, list[int]]) -> bool:
    """Over the second half, since caches fill and the allocator settles in the first."""
    counts, growing = list(samples)[_SAMPLES // 2 - 1 :], False
    for index, name in enumerate(names):
        slope = statistics.linear_regression(counts, [samples[count][index] for count in counts]).slope
        growing |= (grows := slope > _GROWTH_BYTES_PER_RUN)
        print(f"{name}: {slope:+.1f} bytes per run over the second half, {'STILL GROWING' if grows else 'level'}")
    return growing


def report_leftovers(store: Any) -> bool:
    def keys(pattern: str) -> list[bytes]:
        return list(store.scan_iter(f"orchestrator:{pattern}", count=20_000))

    left = {"inbox entries": sum(map(store.xlen, keys("inbox:?") + keys("starts:?")))}
    left |= {pattern: len(keys(pattern)) for pattern in _IN_MOTION}
    print("Left in Redis: " + ", ".join(f"{name} {count}" for name, count in left.items()))
    return any(left.values())


def stored_bytes(store: Any) -> int:
    memory = store.info("memory")
    return int(memory["used_memory"] - memory["mem_clients_normal"] - memory["mem_aof_buffer"])


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000, help="default: %(default)s")
    runs = parser.parse_args().runs
    if runs < _SAMPLES:
        parser.error(f"--runs must be at least {_SAMPLES}")
    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(__file__, folder, workers=["tool", "tool"], coordinators=2) as cluster,
        redis.from_url(cluster.url) as store,
    ):
        before = stored_bytes(store)
        samples = uvloop.run(sample_memory(cluster, runs))
        growing = report_growth([process.name for process in cluster.processes], samples)
        leftovers = report_leftovers(store)
        print(f"Redis: {(stored_bytes(store) - before) / runs:,.0f} bytes per finished run of 4 nodes in 3 steps")
    sys.exit(growing or leftovers)


if __name__ == "__main__":
    main()
