"""Tools and agents, built on the public graph API."""

from orchestrator.agents.agent import Agent
from orchestrator.agents.registry import ToolRegistry
from orchestrator.agents.state import AgentContext, AgentState
from orchestrator.agents.tools import Tool, ToolError, ToolResult, tool
from orchestrator.agents.unstuck import Unstuck

__all__ = ["Agent", "AgentContext", "AgentState", "Tool", "ToolError", "ToolRegistry", "ToolResult", "Unstuck", "tool"]
