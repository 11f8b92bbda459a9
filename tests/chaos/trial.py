"""One chaos run, from starting the servers to the verdict."""

import asyncio
import time
from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator import AsyncClient
from orchestrator.local import LocalCluster
from tests.chaos import checker
from tests.chaos.faults import LEASE, Faults, Fleet
from tests.chaos.jobs import QUEUE_SUFFIXES, Users, make_jobs
from tests.chaos.servers import Servers

APP = Path(__file__).with_name("app.py")


@dataclass
class Trial:
    seed: int
    seconds: float
    """For how long faults and new runs keep coming."""
    runs: int
    gap: float = 1.0
    """The mean time between two faults."""
    sentinels: int = 3
    only: list | None = None
    """Kinds of fault; all by default."""
    patience: float = 90
    """Once the faults are over, for how long no run may end before the rest count as stuck."""
    env: dict = field(default_factory=dict)

    findings: checker.Findings = field(default_factory=checker.Findings)
    faults: Counter = field(default_factory=Counter)
    figures: dict = field(default_factory=dict)

    async def run(self, folder):
        async with AsyncExitStack() as cleanup:
            servers, effects = Servers(folder, self.sentinels), folder / "effects.jsonl"
            await servers.start(cleanup)
            env = {"CHAOS_EFFECTS": str(effects), "ORCHESTRATOR_LEASE": str(LEASE), "ORCHESTRATOR_DRAIN": "0"}
            cluster = LocalCluster(APP, folder, redis=servers.url, env=env | self.env)
            cleanup.enter_context(cluster)
            cleanup.callback(lambda: [process.kill() for process in cluster.processes])
            fleet = Fleet(cluster, self.findings)
            await fleet.wait_ready()
            cleanup.callback(asyncio.create_task(fleet.supervise()).cancel)
            client = await cleanup.enter_async_context(AsyncClient(servers.url))
            await client.graphs()

            jobs = make_jobs(self.runs, self.seed)
            ended = await self._work(jobs, Users(client, servers, self.findings), servers, fleet)
            await checker.check_states(ended, self.findings)
            await checker.check_keys(servers.primary.redis, jobs, self.findings, patience=min(self.patience, 20))
            events = await checker.check_logs(servers.primary.redis, ended, self.findings)
            count, cut_off = checker.check_effects(effects, ended, servers.may_have_rolled_back, self.findings)
            self.figures |= {
                "runs ended": len(ended),
                "node results": events["task_succeeded"],
                "approvals": events["answer"],
                "attempts lost or handed back": events["task_lost"] + events["task_released"],
                "effects": count,
                "effects cut off before their entry": cut_off,
            }
        return self

    async def _work(self, jobs, users, servers, fleet):
        """Returns the jobs whose runs have ended."""
        faults = Faults(servers, fleet, self.seed, QUEUE_SUFFIXES, self.only)
        waiting = [users.see_through(job, self.seconds * index / len(jobs)) for index, job in enumerate(jobs)]
        tasks = {asyncio.create_task(wait): job for wait, job in zip(waiting, jobs, strict=True)}
        await faults.inflict(self.seconds, self.gap)
        self.faults, calm_since = faults.counts, time.monotonic()
        ended = await self._finish(tasks)
        self.figures["seconds from the last fault to the last run"] = round(time.monotonic() - calm_since, 1)
        # Once more, since a failover may have taken back an end that its user had seen.
        return await self._finish({asyncio.create_task(users.see_through(job)): job for job in ended})

    async def _finish(self, tasks):
        pending, progress_at = set(tasks), time.monotonic()
        while pending and time.monotonic() - progress_at < self.patience:
            done, pending = await asyncio.wait(pending, timeout=1)
            for task in done:
                task.result()
                progress_at = time.monotonic()
        for task in pending:
            task.cancel()
            run = tasks[task].run
            self.findings.add("run stuck", f"{run.id}: {await run.why()}" if run else "its submit never returned")
        return [job for task, job in tasks.items() if task not in pending]

    def report(self):
        lines = [f"Seed {self.seed}: {self.runs} runs under {self.seconds:g} s of faults"]
        sections = {"Faults": self.faults, "Work": self.figures, "Rolled back by a failover": self.findings.rolled_back}
        for title, counts in sections.items():
            lines += [title, *(f"{count:>9}  {name}" for name, count in sorted(counts.items()))]
        for kind, details in self.findings.broken.items():
            lines += [f"BROKEN: {kind} ({len(details)})", *(f"    {detail:.1200}" for detail in details[:3])]
        return "\n".join(lines if self.findings.broken else [*lines, "Every promise held."])
