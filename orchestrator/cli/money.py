"""Spend as text. A cost that is not known is never shown as zero."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from orchestrator.store.spend import Spend


def cost_of(spend: "Spend") -> str:
    if spend.unpriced_calls and spend.unpriced_calls == spend.calls:
        return "unknown"
    known = f"${spend.spent_usd:,.2f}" if spend.spent_usd >= 1 or not spend.spent_usd else f"${spend.spent_usd:.6f}"
    return f"{known} + unknown ({spend.unpriced_calls:,} calls)" if spend.unpriced_calls else known
