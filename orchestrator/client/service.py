"""The client of a process that acts for many people at once."""

from orchestrator.client.api_keys import ApiKeys
from orchestrator.client.client import AsyncClient
from orchestrator.client.feedback import RunFeedback
from orchestrator.client.session import Session
from orchestrator.client.thread_records import Threads
from orchestrator.engine.messages import Cancel
from orchestrator.engine.records import ENDED
from orchestrator.store import requests
from orchestrator.store.pipelining import PipelinedRedis


class ServiceClient(AsyncClient):
    """However many calls are in progress, it holds one connection for commands and two for notifications."""

    def __init__(self, url: str | None = None, *, prefix: str | None = None, reconnect: float = 1) -> None:
        """`reconnect` is short, since callers would rather be told that Redis is away than pile up."""
        super().__init__(url, prefix=prefix)
        self._settings = self._settings.model_copy(update={"reconnect": reconnect})
        self.threads = Threads(self.session)
        self.api_keys = ApiKeys(self.session)
        self.feedback = RunFeedback(self.session)

    def session(self) -> Session:
        session = super().session()
        if not isinstance(session.link.redis, PipelinedRedis):
            session.link.redis = PipelinedRedis.from_pool(session.link.redis.connection_pool)
        return session

    async def cancel(self, run_id: str, reason: str | None = None, *, rollback: bool = False) -> None:
        """As `run.cancel()`. With `rollback`, the thread goes back to its state before that run."""
        await requests.send(self.session().link, Cancel(run_id, reason, rollback))

    async def logs_more(self, run_id: str, after: int) -> bool:
        """True once the run has an event after that one, however long a person takes. False if it ends with none."""

        async def look() -> bool | None:
            has_ended = (await self.session().reader.run(run_id)).status in ENDED
            if await self.threads.events_logged(run_id) > after:
                return True
            return False if has_ended else None

        with self.session().logged.watch(run_id) as news:
            while (found := await look()) is None:
                await news.wait()
                news.clear()
            return found
