"""Everything that chaos does to a cluster. A seed fixes the order and the sizes, though not what they hit."""

import asyncio
import random
import time
from collections import Counter
from contextlib import suppress
from functools import partial

from redis.exceptions import RedisError

from orchestrator.local.process import READY_EVENT
from tests.chaos.proxy import Cut

LEASE = 3
_CHANCE_SECONDS = 5  # for which a cut or a purge waits for something to hit
# A word in the request of each script whose reply is worth losing.
COMMANDS = {"commit": b"consumed", "report": b"outcomes", "take": b"free", "submit": b"if_busy", "resume": b'"resume"'}
_PURGE = """
local purged = 0
for _, pool in ipairs({'llm', 'tool'}) do
  for _, key in ipairs(ARGV) do
    purged = purged + redis.call('LLEN', KEYS[1] .. pool .. key)
    redis.call('DEL', KEYS[1] .. pool .. key)
  end
end
return purged
"""


class Fleet:
    """Two workers and two coordinators. One that is gone is replaced, as a supervisor would."""

    def __init__(self, cluster, findings):
        self._findings, self._killed = findings, set()
        self._starters = {"worker": partial(cluster.start_worker, concurrency=300)}
        self._starters["coordinator"] = cluster.start_coordinator
        self.processes = {role: [start(), start()] for role, start in self._starters.items()}

    async def wait_ready(self):
        for group in self.processes.values():
            for process in group:
                await asyncio.to_thread(process.wait_ready)

    async def supervise(self):
        while True:
            await asyncio.sleep(0.2)
            for role, group in self.processes.items():
                for index, process in enumerate(group):
                    if process.alive:
                        continue
                    if process not in self._killed and _was_ready(process):  # one may not start while Redis is away
                        self._findings.add("process died", f"{process.name}: {process.log_tail(3)}")
                    group[index] = self._starters[role]()

    async def victim(self, role, choice):
        """One that has come up, so that the fault hits work."""
        while not (ready := [found for found in self.processes[role] if found.alive and _was_ready(found)]):
            await asyncio.sleep(0.1)
        return ready[int(choice * len(ready))]

    async def kill(self, process):
        self._killed.add(process)
        await asyncio.to_thread(process.kill)


def _was_ready(process):
    return any(READY_EVENT.search(line) for line in process.log_path.read_bytes().splitlines())


class Faults:
    def __init__(self, servers, fleet, seed, lanes, only=None):
        self._servers, self._fleet, self._random, self._lanes = servers, fleet, random.Random(seed), lanes
        self._one_at_a_time = asyncio.Lock()
        self.counts = Counter()
        self._deck = {
            "kill worker": partial(self._kill, "worker"),
            "kill coordinator": partial(self._kill, "coordinator"),
            "freeze worker": partial(self._freeze, "worker"),
            "freeze coordinator": partial(self._freeze, "coordinator"),
            "kill Redis": partial(self._on_redis, lambda size: servers.restart_primary(size)),
            "freeze Redis": partial(self._on_redis, lambda size: _frozen(servers.primary.server.process, 4 * size)),
            "fail over": partial(self._on_redis, lambda size: servers.fail_over(0.1 + size / 2)),
            "purge queues": self._purge,
        }
        for command in COMMANDS:
            self._deck[f"lose reply to {command}"] = partial(self._cut, command, False)
            self._deck[f"deliver {command} late"] = partial(self._cut, command, True)
        self.kinds = list(only or self._deck)

    async def inflict(self, seconds, gap):
        """Deals whole shuffled decks, so that every kind comes up. Faults overlap; it returns when all are over."""
        deadline = time.monotonic() + seconds
        async with asyncio.TaskGroup() as group:
            while time.monotonic() + gap * len(self.kinds) / 2 < deadline:
                for kind in self._random.sample(self.kinds, len(self.kinds)):
                    await asyncio.sleep(self._random.uniform(0.5, 1.5) * gap)
                    group.create_task(self._count(kind, self._random.random()))

    async def _count(self, kind, size):
        landed = await self._deck[kind](size)
        self.counts[kind] += landed

    async def _kill(self, role, size):
        await self._fleet.kill(await self._fleet.victim(role, size))
        return True

    async def _freeze(self, role, size):
        """Mostly for longer than the lease, so that it wakes after its replacement."""
        await _frozen(await self._fleet.victim(role, size * 100 % 1), LEASE * (0.8 + 1.5 * size))
        return True

    async def _on_redis(self, fault, size):
        async with self._one_at_a_time:
            await fault(size)
        return True

    async def _cut(self, command, late, size):
        self._servers.cuts.append(cut := Cut(COMMANDS[command], 0.3 + 2 * size if late else 0))
        with suppress(TimeoutError):
            await asyncio.wait_for(cut.delivered.wait(), _CHANCE_SECONDS)
        if cut in self._servers.cuts:
            self._servers.cuts.remove(cut)
            return False
        await cut.delivered.wait()
        return True

    async def _purge(self, size):
        """As `celery purge` does, at a moment when there is something to lose."""
        deadline = time.monotonic() + _CHANCE_SECONDS
        while time.monotonic() < deadline:
            with suppress(RedisError):
                if await self._servers.primary.redis.eval(_PURGE, 1, "orchestrator:celery:", *self._lanes):
                    return True
            await asyncio.sleep(0.01)
        return False


async def _frozen(process, seconds):
    process.freeze()
    try:
        await asyncio.sleep(seconds)
    finally:
        process.thaw()
