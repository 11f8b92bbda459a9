"""Durable, distributed state graphs for long-running LLM agent jobs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from orchestrator.agents import Agent as Agent
    from orchestrator.agents import tool as tool
    from orchestrator.app import App as App
    from orchestrator.client import AsyncClient as AsyncClient
    from orchestrator.client import Client as Client
    from orchestrator.compiled import CompiledGraph as CompiledGraph
    from orchestrator.compiled import StateGraph as StateGraph
    from orchestrator.compiled import Workflow as Workflow
    from orchestrator.engine.records import Status as Status
    from orchestrator.errors import OrchestratorError as OrchestratorError
    from orchestrator.errors import RunFailed as RunFailed
    from orchestrator.graph.control import END as END
    from orchestrator.graph.control import START as START
    from orchestrator.graph.control import Command as Command
    from orchestrator.graph.control import RetryPolicy as RetryPolicy
    from orchestrator.graph.control import Send as Send
    from orchestrator.graph.messages import MessagesState as MessagesState
    from orchestrator.graph.messages import RemoveMessage as RemoveMessage
    from orchestrator.graph.messages import add_messages as add_messages
    from orchestrator.llm import Model as Model
    from orchestrator.plugins import Plugin as Plugin
    from orchestrator.plugins import Refused as Refused
    from orchestrator.runtime.caps import Caps as Caps
    from orchestrator.runtime.context import Context as Context
    from orchestrator.runtime.interrupt import interrupt as interrupt

# Loaded on first use, so that a command or a client pays only for what it touches.
_NAMES = {
    "agents": ["Agent", "tool"],
    "app": ["App"],
    "client": ["AsyncClient", "Client"],
    "compiled": ["CompiledGraph", "StateGraph", "Workflow"],
    "engine.records": ["Status"],
    "errors": ["OrchestratorError", "RunFailed"],
    "graph.control": ["END", "START", "Command", "RetryPolicy", "Send"],
    "graph.messages": ["MessagesState", "RemoveMessage", "add_messages"],
    "llm": ["Model"],
    "plugins": ["Plugin", "Refused"],
    "runtime.caps": ["Caps"],
    "runtime.context": ["Context"],
    "runtime.interrupt": ["interrupt"],
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names}

if not TYPE_CHECKING:
    __all__ = list(_MODULES)

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
        return value
