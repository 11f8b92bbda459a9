"""The users of the cluster: they submit jobs, wait for them and answer their questions, through the real client."""

import asyncio
import random
import time
from dataclasses import dataclass, field

from orchestrator import Command
from orchestrator.errors import NotFound, OrchestratorError, Unavailable
from orchestrator.store.keys import DEFAULT_LANE, LANE_SEPARATOR, lane_of
from tests.chaos.app import answer_to, graph

_SENDERS = [("normal", None), ("normal", "ada"), ("high", "ada"), ("low", "bo")]
QUEUE_SUFFIXES = ["" if (lane := lane_of(*sender)) == DEFAULT_LANE else LANE_SEPARATOR + lane for sender in _SENDERS]


@dataclass
class Job:
    input: dict
    priority: str
    user_id: str | None
    run: object = None
    accepted: tuple = ()
    """When the submit was sent, and when it returned."""
    answered: dict = field(default_factory=dict)
    """The same for each interrupt."""

    async def in_process(self):
        thread = graph.thread()
        state = await thread.ainvoke(self.input)
        while waiting := thread.interrupts():
            state = await thread.ainvoke(Command(resume={asked.id: answer_to(asked.value) for asked in waiting}))
        return state


def make_jobs(count, seed):
    dice = random.Random(seed)
    shapes = ({"laps": dice.randint(1, 3), "width": dice.randint(1, 4)} for _ in range(count))
    return [
        Job({"number": number, "approvals": dice.random() < 0.4, **shape}, *dice.choice(_SENDERS))
        for number, shape in enumerate(shapes)
    ]


class Users:
    def __init__(self, client, servers, findings):
        self._client, self._servers, self._findings = client, servers, findings

    async def see_through(self, job, delay=0):
        """Returns when the job's run has ended. A loss is made good, so that the rest can still be judged."""
        await asyncio.sleep(delay)
        while True:
            began = time.time()
            try:
                if job.run is None:
                    await self._submit(job)
                if await job.run.wait() != "interrupted":
                    return
                began = time.time()
                for asked in await job.run.interrupts():
                    await self._answer(job, asked)
            except NotFound:
                self._judge_loss("run lost", job, job.accepted or (began, time.time()))
                job.run = None
            except Unavailable:  # every coordinator is down, as the client rightly says
                await asyncio.sleep(0.5)
            except OrchestratorError as error:
                self._judge_loss("request refused", job, (began, time.time()), str(error))
                await asyncio.sleep(0.5)

    async def _submit(self, job):
        sent, name = time.time(), f"job-{job.input['number']}"
        options = {"priority": job.priority, "user_id": job.user_id, "thread_id": name, "idempotency_key": name}
        job.run = await self._client.submit("job", job.input, **options)
        job.accepted = sent, time.time()

    async def _answer(self, job, asked):
        if earlier := job.answered.pop(asked.id, None):
            self._judge_loss("answer lost", job, earlier)
        sent = time.time()
        await job.run.resume({asked.id: answer_to(asked.value)})
        job.answered[asked.id] = sent, time.time()

    def _judge_loss(self, kind, job, stored_between, detail=""):
        excused = self._servers.may_have_rolled_back(*stored_between)
        self._findings.add(kind, f"job {job.input['number']} {detail}", excused=excused)
