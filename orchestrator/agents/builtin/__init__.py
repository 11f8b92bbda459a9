"""Ready-made tools."""

from orchestrator.agents.builtin.arithmetic import calculator
from orchestrator.agents.builtin.mcp_server import mcp_tools
from orchestrator.agents.builtin.open_meteo import weather
from orchestrator.agents.builtin.sandbox import python_sandbox
from orchestrator.agents.builtin.search import searxng_search, tavily_search

__all__ = ["calculator", "mcp_tools", "python_sandbox", "searxng_search", "tavily_search", "weather"]
