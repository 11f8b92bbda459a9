"""Code that is called around every run, and the built-in suite."""

from orchestrator.plugins.base import HookContext, Plugin, Refused, Suite
from orchestrator.plugins.guards import Authentication, RateLimit, TokenQuota
from orchestrator.plugins.recorders import Audit, Logging, TokenAccounting

__all__ = [
    "Audit",
    "Authentication",
    "HookContext",
    "Logging",
    "Plugin",
    "RateLimit",
    "Refused",
    "Suite",
    "TokenAccounting",
    "TokenQuota",
]
