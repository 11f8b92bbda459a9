"""The graph that users hold, and its in-process driver."""

from orchestrator.compiled.graph import CompiledGraph, StateGraph
from orchestrator.compiled.thread import LocalThread
from orchestrator.compiled.workflow import Workflow

__all__ = ["CompiledGraph", "LocalThread", "StateGraph", "Workflow"]
