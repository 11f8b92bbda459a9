"""Ready-made tools."""

from orchestrator.agents.builtin.arithmetic import calculator
from orchestrator.agents.builtin.open_meteo import weather

__all__ = ["calculator", "weather"]
