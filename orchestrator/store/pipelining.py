"""For a process with thousands of concurrent callers: their commands share one connection and its round trips."""

from typing import Any

from redis.asyncio import Redis

from orchestrator.store.batching import Batcher


class PipelinedRedis(Redis):
    """No command may block, since the others would wait behind it. Subscriptions get connections of their own."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._gathered = Batcher(self._send_together)

    async def execute_command(self, *words: Any, **options: Any) -> Any:
        reply = await self._gathered((words, options))
        if isinstance(reply, Exception):
            raise reply
        return reply

    async def _send_together(self, commands: list[tuple[tuple[Any, ...], dict[str, Any]]]) -> list[Any]:
        pipeline = self.pipeline(transaction=False)
        for words, options in commands:
            pipeline.execute_command(*words, **options)
        return await pipeline.execute(raise_on_error=False)
