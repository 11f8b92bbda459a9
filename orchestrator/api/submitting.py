"""The options of a new run that a caller may choose. The rest come from their key."""

from typing import Annotated

from fastapi import Header
from pydantic import Field

from orchestrator.api.access import Caller
from orchestrator.api.routing import Body, Name, Object
from orchestrator.client.submitting import SubmitOptions
from orchestrator.engine.records import Priority

IdempotencyKey = Annotated[str | None, Header(description="The same key from the same user returns the same run.")]


class RunOptions(Body):
    metadata: Object | None = None
    user_id: Name | None = Field(None, description="For an operator: whose run it is to be.")
    priority: Priority = Field("normal", description="`high` is for operators.")
    timeout: float | None = None
    budget_usd: float | None = None
    webhook: str | None = None

    def for_submit(self, caller: Caller, idempotency_key: str | None) -> SubmitOptions:
        if self.priority == "high":
            caller.must_be_operator("The priority high")
        chosen = {name: getattr(self, name) for name in RunOptions.model_fields}
        chosen |= {"idempotency_key": idempotency_key, "tier": caller.tier, "credentials": caller.credentials}
        given = {name: value for name, value in chosen.items() if value is not None}
        return given | {"user_id": caller.acting_as(self.user_id)}  # type: ignore[return-value]
