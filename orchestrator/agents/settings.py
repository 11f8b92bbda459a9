"""Live configuration over what the code says."""

from typing import Any, Literal

from orchestrator.runtime.context import Context

HIGHEST_CONFIGURED_CAP = 200


def setting(
    ctx: Context, agent: str, name: Literal["model", "system_prompt", "temperature", "max_steps"], coded: Any
) -> Any:
    configured = getattr(ctx.config(agent), name)
    return coded if configured is None else configured
