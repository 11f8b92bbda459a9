"""Child processes for nodes that must be killable, and for those suspected of killing workers."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec.json import Decoder

from orchestrator.engine.ledger import now_ms
from orchestrator.engine.messages import Assignment, Outcome
from orchestrator.errors import OrchestratorError
from orchestrator.graph.spec import Node
from orchestrator.graph.values import dumps
from orchestrator.limits import STATE_BYTES
from orchestrator.runtime.attempt import failed, timed_out
from orchestrator.settings import Settings

_CHILDREN_FOR_SUSPECTS = 8
# Kills the child's group once the worker's end of its pipe closes. A thread in the child would need the GIL for that.
_GUARD = ("/bin/sh", "-c", "read _; kill -KILL 0")
_decode_outcome = Decoder(Outcome).decode


class ProcessCrashed(OrchestratorError):
    """The process that ran only this node died."""


class Child:
    """Speaks lines of JSON. It reads state and writes its journal and events itself, in its worker's name."""

    def __init__(self, settings: Settings) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", "-m", f"{__package__}.child", str(theirs.fileno())]
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()], process_group=0
            )
        self._guard = subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=self._process.pid)
        self._writer: asyncio.StreamWriter | None = None
        self._settings = settings
        self.is_ready = False

    async def open(self) -> None:
        self._reader, self._writer = await asyncio.open_unix_connection(sock=self._socket, limit=2 * STATE_BYTES)
        self.send(self._settings.model_dump() | {"redis_url": self._settings.url()})
        await self.receive()
        self.is_ready = True

    def send(self, value: Any) -> None:
        assert self._writer
        self._writer.write(dumps(value) + b"\n")

    async def receive(self) -> bytes:
        with suppress(ConnectionError):
            if (line := await self._reader.readline()).endswith(b"\n"):
                return line
        self.kill()
        code = await asyncio.to_thread(self._process.wait)
        how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
        raise ProcessCrashed(
            f"The process that ran only this node {how}." if self.is_ready else f"A child process {how}."
        )

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def kill(self) -> None:
        """With whatever the node started."""
        if self._guard.returncode is None:  # until then, the group's id cannot be reused
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        (self._writer or self._socket).close()
        self._process.wait()
        self._guard.communicate()


class Children:
    def __init__(self, settings: Settings, size: int | None) -> None:
        self._settings = settings
        self.places = asyncio.Semaphore(size or _CHILDREN_FOR_SUSPECTS)
        self.idle: list[Child] = []

    def lend(self) -> Child:
        while self.idle:
            if (child := self.idle.pop()).is_alive():
                return child
            child.close()
        return Child(self._settings)

    def close(self) -> None:
        while self.idle:
            self.idle.pop().close()


class IsolatedAttempt:
    def __init__(self, assignment: Assignment, node: Node, children: Children, worker_id: str) -> None:
        self.assignment, self.node, self._children, self._worker_id = assignment, node, children, worker_id

    def start(self, on_outcome: Callable[[Outcome], None]) -> None:
        def finish(task: "asyncio.Task[Outcome]") -> None:
            on_outcome(Outcome(self.assignment.ticket, "released") if task.cancelled() else task.result())

        self._task = asyncio.create_task(self._run())
        self._task.add_done_callback(finish)

    def stop(self) -> None:
        self._task.cancel()

    async def _run(self) -> Outcome:
        async with self._children.places:
            try:
                child = self._children.lend()
            except OSError as error:
                return self._postponed(error)
            reusable = False
            try:
                outcome, reusable = await self._run_in(child)
                return outcome
            except (ProcessCrashed, OSError) as error:
                return self._postponed(error)
            finally:
                self._children.idle.append(child) if reusable else child.close()

    async def _run_in(self, child: Child) -> tuple[Outcome, bool]:
        if not child.is_ready:
            await child.open()
        child.send([self._worker_id, self.assignment])
        started_at, began = now_ms(), time.monotonic()
        try:
            # The child times the node itself. This is for code that holds the GIL or blocks its loop.
            async with asyncio.timeout(self.node.timeout and self.node.timeout + 1):
                outcome = _decode_outcome(await child.receive())
            return outcome, outcome.kind == "done" or (outcome.failure is None and outcome.kind != "released")
        except (ProcessCrashed, TimeoutError) as error:
            if isinstance(error, ProcessCrashed) and self.assignment.suspect:
                error = ProcessCrashed(f"{error} It was isolated because it keeps killing workers.")
            outcome = failed(
                self.assignment, self.node, timed_out(self.node) if isinstance(error, TimeoutError) else error
            )
            outcome.started_at, outcome.seconds, outcome.journalled = started_at, time.monotonic() - began, True
            return outcome, False

    def _postponed(self, error: Exception) -> Outcome:
        return Outcome(
            self.assignment.ticket, "parked", delay=2, reason=f"its worker could not start a process: {error}"
        )
