"""The model client behind `ctx.llm`."""

from orchestrator.llm.client import LLM
from orchestrator.llm.failures import (
    ContextOverflow,
    InvalidOutput,
    KeyRefused,
    ModelError,
    ModelUnavailable,
    QuotaSpent,
)
from orchestrator.llm.model import Model, Price
from orchestrator.llm.models import Models
from orchestrator.llm.reply import Reply, ToolCall
from orchestrator.llm.usage import Usage

__all__ = [
    "LLM",
    "ContextOverflow",
    "InvalidOutput",
    "KeyRefused",
    "Model",
    "ModelError",
    "ModelUnavailable",
    "Models",
    "Price",
    "QuotaSpent",
    "Reply",
    "ToolCall",
    "Usage",
]
