"""What a model call tells the cluster's limiter and budgets, before and after."""

import asyncio
import uuid
from collections.abc import Awaitable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from orchestrator.llm.failures import retry_after
from orchestrator.llm.usage import Usage

_NEARLY_SPENT = 0.1
LONGEST_HINT = 120
"""Seconds. Calls rest no longer at a gate, where they could neither fall back nor give up."""


@dataclass(frozen=True, slots=True)
class Plan:
    """A request that is about to go out, or any other use of something limited."""

    gate: str
    """Names what is limited: the same for everyone who shares the limits."""
    title: str
    rpm: float | None = None
    tpm: float | None = None
    concurrency: int | None = None
    model: str | None = None
    """None for a use that costs nothing."""
    prompt_tokens: int = 0
    output_cap: int = 0
    prices: tuple[float, float] | None = None
    """Dollars for one token of input and of output."""


@dataclass(frozen=True, slots=True)
class Pressure:
    """What a provider said about its limits."""

    refused: bool = False
    rest: float = 0
    """Seconds for which nobody should call."""
    spacing: float = 0
    """Seconds to leave between calls."""


@dataclass(frozen=True, slots=True)
class Bill:
    """With `charged` and no usage, the call is charged at its estimate."""

    charged: bool = False
    usage: Usage | None = None
    cost_usd: float | None = None
    pressure: Pressure = Pressure()


class Permit(Protocol):
    @property
    def call_id(self) -> str: ...

    @property
    def budgeted(self) -> bool:
        """The request must carry the plan's output cap, since that much was reserved."""

    def settle(self, bill: Bill) -> Awaitable[object]:
        """Takes effect even if the result is not awaited."""


class Unmetered:
    """The permit of a call outside any cluster, where there is nobody to share a limit with."""

    budgeted = False

    def __init__(self) -> None:
        self.call_id = f"call_{uuid.uuid4().hex}"

    def settle(self, bill: Bill) -> Awaitable[object]:
        return asyncio.gather()


def pressure_in(headers: Mapping[str, str], tokens: int) -> Pressure:
    """From the rate-limit headers of a reply that used this many tokens. Limits there are per minute."""
    spacing = 0.0
    for kind, used in (("requests", 1), ("tokens", tokens)):
        with suppress(KeyError, ValueError):
            limit, left = (float(headers[f"x-ratelimit-{part}-{kind}"]) for part in ("limit", "remaining"))
            if 0 <= left < limit * _NEARLY_SPENT:
                spacing = max(spacing, 60 * used / limit)
    rest = retry_after(headers, rate_limited=True) or 0
    return Pressure(rest=rest if rest < LONGEST_HINT else 0, spacing=min(spacing, LONGEST_HINT))
