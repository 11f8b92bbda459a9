"""A private cluster of real processes, ready to take runs."""

import os
from collections.abc import Sequence
from typing import Any, Self

from orchestrator.client import Client
from orchestrator.local import LocalCluster


class Cluster(LocalCluster):
    """Entering it starts Redis, the coordinators, and a worker for each entry of `workers`, and waits for them."""

    def __init__(
        self,
        app: str | os.PathLike[str],
        data_dir: str | os.PathLike[str],
        *,
        workers: Sequence[str] = ("llm,tool",),
        coordinators: int = 1,
        **options: Any,
    ) -> None:
        options["env"] = {"ORCHESTRATOR_DRAIN": "0", **(options.get("env") or {})}
        super().__init__(app, data_dir, **options)
        self._pools, self._coordinators = workers, coordinators

    def __enter__(self) -> Self:
        super().__enter__()
        try:
            self.client = Client(self.url, prefix=self.env.get("ORCHESTRATOR_PREFIX"))
            self.coordinators = [self.start_coordinator() for _ in range(self._coordinators)]
            self.workers = [self.start_worker(pools) for pools in self._pools]
            for process in self.processes:
                process.wait_ready()
        except BaseException:
            super().__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self.client.close()
        finally:
            super().__exit__(*exception)
