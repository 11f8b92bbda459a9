"""A worker's child process. It runs one attempt at a time."""

import asyncio
import os
import signal
import socket
import sys
import threading

import uvloop
from msgspec.json import Decoder

from orchestrator.app import load_app
from orchestrator.engine.messages import Assignment, Outcome
from orchestrator.graph.values import dumps, loads
from orchestrator.limits import STATE_BYTES
from orchestrator.logs import configure_logging
from orchestrator.runtime.attempt import Attempt
from orchestrator.settings import Settings

from .services import RedisServices

_decode_request = Decoder(tuple[str, Assignment]).decode


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, settings: Settings) -> None:
    app, worker_id = load_app(settings.app), ""
    services = RedisServices(app.environment, settings, lambda: worker_id)
    await services.open()
    writer.write(b"ready\n")
    while line := await reader.readline():
        worker_id, assignment = _decode_request(line)
        finished: asyncio.Future[Outcome] = asyncio.Future()
        Attempt(assignment, app.graphs[assignment.run.graph], services).start(finished.set_result)
        outcome = await finished
        await services.uplink.flush()  # its events come before the outcome, which the worker reports
        writer.write(dumps(outcome) + b"\n")


async def main() -> None:
    channel = socket.socket(fileno=int(sys.argv[1]))
    channel.set_inheritable(False)
    reader, writer = await asyncio.open_unix_connection(sock=channel, limit=2 * STATE_BYTES)
    settings = Settings.model_construct(**loads(await reader.readline()))
    configure_logging(settings.log_level, "worker")
    await serve(reader, writer, settings)


def die_with_worker(lifeline: int) -> None:
    os.read(lifeline, 1)  # the worker never writes, so this returns only when it is gone
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=die_with_worker, args=(os.dup(0),), daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    uvloop.run(main())
