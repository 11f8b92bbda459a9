"""A primary, a replica and Sentinels. Everyone, Sentinel too, knows each server only by its proxy's address."""

import asyncio
import re
import time
from contextlib import suppress

import redis.asyncio
from redis.backoff import NoBackoff
from redis.exceptions import RedisError

from orchestrator.local.process import Process
from orchestrator.local.redis_binary import find_redis
from orchestrator.local.redis_server import RedisServer, free_port
from tests.chaos.proxy import Proxy

_NAME = "chaos"
_PATIENT_MS = 600_000  # so that a restart or a freeze is judged as one, with no failover to excuse a loss
_HASTY_MS = 500


def connect(port):
    return redis.asyncio.Redis(port=port, host="127.0.0.1", protocol=2, retry=redis.asyncio.retry.Retry(NoBackoff(), 1))


async def until(what, condition, seconds=90):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(RedisError):
            if await condition():
                return
        await asyncio.sleep(0.05)
    raise TimeoutError(f"Waited {seconds} s for {what}.")


class Node:
    def __init__(self, folder, cuts):
        self.server = RedisServer(folder, port=0)
        self.proxy = Proxy(self.server.port, cuts)
        self.redis = connect(self.server.port)

    async def start(self, primary=None):
        options = ["--replica-announce-port", str(self.proxy.port), "--repl-diskless-sync-delay", "0"]
        self.server.options = (*options, *(["--replicaof", "127.0.0.1", str(primary.proxy.port)] if primary else []))
        self.proxy.replicating = True
        await asyncio.to_thread(self.server.start)


class Servers:
    def __init__(self, folder, sentinels):
        self.cuts = []
        self.rollbacks = []
        """For each failover: when the replica last had everything, and when the primary died."""
        self.primary, self.replica = Node(folder / "redis-1", self.cuts), Node(folder / "redis-2", self.cuts)
        self._folder, self._count = folder, sentinels
        self._sentinels = {}

    @property
    def url(self):
        return f"sentinel://{','.join(f'127.0.0.1:{port}' for port in self._sentinels)}/{_NAME}"

    async def start(self, cleanup):
        for node in (self.primary, self.replica):
            await node.proxy.start()
            cleanup.push_async_callback(node.proxy.stop)
            cleanup.callback(node.server.stop)
            cleanup.push_async_callback(node.redis.aclose)
            await node.start(None if node is self.primary else self.primary)
        await self._replicated()
        for number in range(self._count):
            port, config = free_port(), self._folder / f"sentinel-{number}.conf"
            config.write_text(
                f"port {port}\nbind 127.0.0.1\n"
                f"sentinel monitor {_NAME} 127.0.0.1 {self.primary.proxy.port} {self._count // 2 + 1}\n"
                f"sentinel down-after-milliseconds {_NAME} {_PATIENT_MS}\nsentinel failover-timeout {_NAME} 3000\n"
            )
            command = [find_redis(), str(config), "--sentinel"]
            process = Process(command, config.with_suffix(".log"), ready=re.compile(rb"\+monitor"))
            cleanup.callback(process.kill)
            await asyncio.to_thread(process.wait_ready)
            self._sentinels[port] = connect(port)
            cleanup.push_async_callback(self._sentinels[port].aclose)

    def may_have_rolled_back(self, start, end):
        """Whether something that Redis stored between these two times is within the limit that a failover has."""
        return any(start <= died and end >= replicated for replicated, died in self.rollbacks)

    async def restart_primary(self, downtime):
        await until("the primary's log to be whole", lambda: _is_durable(self.primary))
        await asyncio.to_thread(self.primary.server.kill)
        await asyncio.sleep(downtime)
        await self.primary.start()

    async def fail_over(self, lag):
        """The replica misses the primary's last `lag` seconds, and Sentinel finds out about the death by itself."""
        await self._replicated()
        await until("Sentinel to see the replica", self._sentinels_are_ready)
        self.rollbacks.append(window := [await self._replicated(), float("inf")])
        self.primary.proxy.replicating = False
        await asyncio.sleep(lag)
        await asyncio.to_thread(self.primary.server.kill)
        window[1] = time.time()
        await self._tell_sentinels("SET", _NAME, "down-after-milliseconds", _HASTY_MS)
        self.primary, self.replica = self.replica, self.primary
        await until("Sentinel to promote the replica", self._sentinels_agree)
        await self._tell_sentinels("SET", _NAME, "down-after-milliseconds", _PATIENT_MS)
        await self.replica.start(self.primary)

    async def _replicated(self):
        """Returns a time before which the replica has every write."""
        moment = 0.0

        async def caught_up():
            nonlocal moment
            moment = time.time()
            marking = self.primary.redis.pipeline(transaction=False).set("chaos-mark", moment).wait(1, 500)
            return (await marking.execute())[1] and await _is_durable(self.replica)

        await until("the replica to catch up", caught_up)
        return moment

    async def _tell_sentinels(self, *words):
        return [await sentinel.execute_command("SENTINEL", *words) for sentinel in self._sentinels.values()]

    async def _sentinels_agree(self):
        addresses = await self._tell_sentinels("GET-MASTER-ADDR-BY-NAME", _NAME)
        return all(int(port) == self.primary.proxy.port for _, port in addresses)

    async def _sentinels_are_ready(self):
        views = [await sentinel.sentinel_master(_NAME) for sentinel in self._sentinels.values()]
        return all(view["num-slaves"] and view["num-other-sentinels"] == self._count - 1 for view in views)


async def _is_durable(node):
    """After a full resynchronisation a server has no log until it has written one anew."""
    info = await node.redis.info("persistence")
    return not (info["aof_rewrite_in_progress"] or info["aof_rewrite_scheduled"])
