import asyncio
import random

from orchestrator import AsyncClient, RunFailed
from tests.graph.oracle import run_on_langgraph
from tests.graph.random_graphs import SEEDS, answer_to, as_failure, comparable, input_for


async def run_on_cluster(client, seed):
    run, rng = await client.submit(f"random {seed}", input_for(seed)), random.Random(seed)
    while await run.wait() == "interrupted":
        waiting = await run.interrupts()
        some = rng.sample(waiting, rng.randint(1, len(waiting)))
        await run.resume({asked.id: answer_to(asked.value) for asked in some})
    try:
        return comparable(await run.result())
    except RunFailed as error:
        return as_failure(error)


async def test_two_workers_with_random_delays_agree_with_langgraph(cluster):
    async with AsyncClient(cluster.url) as client:
        states = await asyncio.gather(*(run_on_cluster(client, seed) for seed in SEEDS))
    for seed, state in zip(SEEDS, states, strict=True):
        assert state == run_on_langgraph(seed), f"seed {seed}"
