"""The blocking client."""

from typing import Self

from orchestrator.client.batches import Batches
from orchestrator.client.bridge import blocking, iterating, wrapping
from orchestrator.client.budgets import Budgets
from orchestrator.client.client import AsyncClient
from orchestrator.client.config import Config
from orchestrator.client.handle import AsyncRun


def _blocking_run(run: AsyncRun) -> "Run":
    return Run(run)


class Run:
    def __init__(self, asynchronous: AsyncRun) -> None:
        self.asynchronous = asynchronous
        self.id, self.graph, self.thread_id = asynchronous.id, asynchronous.graph, asynchronous.thread_id

    def __repr__(self) -> str:
        return repr(self.asynchronous)

    status = blocking(AsyncRun.status)
    info = blocking(AsyncRun.info)
    input = blocking(AsyncRun.input)
    usage = blocking(AsyncRun.usage)
    prompt = blocking(AsyncRun.prompt)
    why = blocking(AsyncRun.why)
    wait = blocking(AsyncRun.wait)
    result = blocking(AsyncRun.result)
    state = blocking(AsyncRun.state)
    history = blocking(AsyncRun.history)
    events = iterating(AsyncRun.events)
    interrupts = blocking(AsyncRun.interrupts)
    answers = blocking(AsyncRun.answers)
    resume = blocking(AsyncRun.resume)
    pause = blocking(AsyncRun.pause)
    cancel = blocking(AsyncRun.cancel)
    retry = blocking(AsyncRun.retry)
    update_state = blocking(AsyncRun.update_state)
    fork = wrapping(AsyncRun.fork, _blocking_run)


class Client:
    """Safe to share between threads, and to use in a notebook."""

    def __init__(self, url: str | None = None, *, prefix: str | None = None) -> None:
        """With no URL it uses ORCHESTRATOR_REDIS_URL, or else the `dev` cluster of the current folder."""
        self.asynchronous = AsyncClient(url, prefix=prefix)
        self.budgets, self.config = Budgets(self.asynchronous.budgets), Config(self.asynchronous.config)
        self.batches = Batches(self.asynchronous.batches)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    close = blocking(AsyncClient.close)
    submit = wrapping(AsyncClient.submit, _blocking_run)
    submit_many = wrapping(AsyncClient.submit_many, lambda runs: [Run(run) for run in runs])
    get = wrapping(AsyncClient.get, _blocking_run)
    latest = wrapping(AsyncClient.latest, _blocking_run)
    runs = blocking(AsyncClient.runs)
    delete = blocking(AsyncClient.delete)
    export = blocking(AsyncClient.export)
    import_ = blocking(AsyncClient.import_)
    usage = blocking(AsyncClient.usage)
    records = iterating(AsyncClient.records)
    graphs = blocking(AsyncClient.graphs)
    graph = blocking(AsyncClient.graph)
    pools = blocking(AsyncClient.pools)
