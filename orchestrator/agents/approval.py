"""Asking a person about tool calls, in the form that LangChain's agent chat UI shows."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, create_model

from orchestrator.llm import ToolCall
from orchestrator.runtime.interrupt import interrupt


class Action(BaseModel):
    name: str | None = None
    args: dict[str, Any]


class Approve(BaseModel):
    type: Literal["approve"]


class Edit(BaseModel):
    type: Literal["edit"]
    edited_action: Action


class Reject(BaseModel):
    type: Literal["reject"]
    message: str | None = None


Decision = Approve | Edit | Reject


def review(calls: list[ToolCall]) -> list[Decision]:
    """One interrupt for all the calls of a reply, since the UI answers without naming an interrupt."""

    def same_tools(decisions: list[Decision]) -> list[Decision]:
        for call, decision in zip(calls, decisions, strict=True):
            if isinstance(decision, Edit) and decision.edited_action.name not in (None, call.name):
                raise ValueError("an edit changes the arguments, not the tool")
        return decisions

    one_each = Annotated[
        list[Decision], Field(min_length=len(calls), max_length=len(calls)), AfterValidator(same_tools)
    ]
    question = {
        "action_requests": [{"name": call.name, "args": call.arguments} for call in calls],
        "review_configs": [
            {"action_name": name, "allowed_decisions": ["approve", "edit", "reject"]}
            for name in dict.fromkeys(call.name for call in calls)
        ],
    }
    return list(interrupt(question, schema=create_model("Decisions", decisions=(one_each, ...))).decisions)
