"""Starts and stops one worker."""

import asyncio
import os
import signal
import socket
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import structlog
from celery.worker import state

from orchestrator.app import App
from orchestrator.errors import SetupError
from orchestrator.graph.builder import POOL_NAME
from orchestrator.runtime.memory import calm_garbage_collector
from orchestrator.runtime.open_files import allow_open_files
from orchestrator.settings import Settings
from orchestrator.store.fuse import arm_fuse
from orchestrator.store.link import Link
from orchestrator.store.server_check import check_server

from .celery_app import create_celery
from .executor import Executor
from .isolation import KILLABLE_POOL
from .pool import EventLoopPool
from .watchdog import watch

log = structlog.get_logger()
DEFAULT_CONCURRENCY = 5_000
_EXIT_SECONDS = 2


def run_worker(app: App, settings: Settings, pools: Sequence[str], concurrency: int | None = None) -> None:
    """Returns once the worker has drained. Threads of nodes that never return may still be running."""
    pools = _checked(app, pools)
    concurrency = concurrency or ((os.cpu_count() or 1) if KILLABLE_POOL in pools else DEFAULT_CONCURRENCY)
    allow_open_files()
    link = Link(settings)
    check_server(link)
    executor = EventLoopPool.executor = Executor(app, link, pools, concurrency)
    executor.open()
    arm_fuse(settings.lease)

    def on_ready(consumer: Any) -> None:
        calm_garbage_collector()
        log.info("ready", pools=pools, concurrency=concurrency, graphs=list(app.graphs))

    worker = create_celery(settings, pools).WorkController(
        hostname=f"{'+'.join(pools)}-{os.getpid()}@{socket.gethostname()}",
        pool_cls=EventLoopPool,
        concurrency=concurrency,
        queues=pools,
        without_mingle=True,
        without_gossip=True,
        ready_callback=on_ready,
    )
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    celery = threading.Thread(target=_run_celery, args=(worker, stop), name="celery", daemon=True)
    celery.start()
    threading.Thread(target=watch, args=(executor, link), name="watchdog", daemon=True).start()
    stop.wait()
    _drain(executor, settings)
    crashed = not celery.is_alive() and worker.exitcode
    state.should_stop = 0
    celery.join(_EXIT_SECONDS)
    if crashed:
        raise SetupError("Celery stopped with an error, which the log above shows.")


def _run_celery(worker: Any, stop: threading.Event) -> None:
    try:
        worker.start()
    finally:
        stop.set()


def _drain(executor: Executor, settings: Settings) -> None:
    executor.draining = True
    with suppress(TimeoutError, KeyboardInterrupt):
        for number in (signal.SIGTERM, signal.SIGINT):  # a second signal ends the wait
            signal.signal(number, signal.default_int_handler)
        log.info("Draining", running=len(executor.attempts))
        asyncio.run_coroutine_threadsafe(executor.drain(settings.drain), executor.loop).result(settings.drain + 4)
    executor.presence.leave()


def _checked(app: App, given: Sequence[str]) -> list[str]:
    pools = list(dict.fromkeys(given))
    if not pools or not all(map(POOL_NAME.fullmatch, pools)):
        raise SetupError(f"--pool takes names separated by commas. This app has: {', '.join(app.pools())}.")
    if KILLABLE_POOL in pools and len(pools) > 1:
        raise SetupError("The cpu pool runs one process for each slot, so it needs a worker of its own: --pool cpu.")
    if unused := set(pools).difference(app.pools()):
        log.warning("No node of this app uses these pools", pools=sorted(unused), known=app.pools())
    return pools
