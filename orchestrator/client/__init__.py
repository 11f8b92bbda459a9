"""Submits, watches and steers runs. It needs Redis, but not the app."""

from orchestrator.client.blocking import Client, Run
from orchestrator.client.client import AsyncClient
from orchestrator.client.handle import AsyncRun
from orchestrator.client.views import RunInfo, State
from orchestrator.engine.events import Event

__all__ = ["AsyncClient", "AsyncRun", "Client", "Event", "Run", "RunInfo", "State"]
