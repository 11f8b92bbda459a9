"""Tools and agents, built on the public graph API."""

from orchestrator.agents.agent import Agent
from orchestrator.agents.memory import LastN, Retrieval, Summary
from orchestrator.agents.planner import Planner
from orchestrator.agents.registry import ToolRegistry
from orchestrator.agents.selector import ToolSelector
from orchestrator.agents.state import AgentContext, AgentState
from orchestrator.agents.team import Team
from orchestrator.agents.tools import Tool, ToolError, ToolResult, tool
from orchestrator.agents.unstuck import Unstuck

__all__ = [
    "Agent",
    "AgentContext",
    "AgentState",
    "LastN",
    "Planner",
    "Retrieval",
    "Summary",
    "Team",
    "Tool",
    "ToolError",
    "ToolRegistry",
    "ToolResult",
    "ToolSelector",
    "Unstuck",
    "tool",
]
