"""Reading a list of messages: one form for all of them, and which result belongs to which call."""

import json
from collections.abc import Iterable
from typing import Any
from uuid import uuid4

from orchestrator.errors import InvalidInput
from orchestrator.llm import ToolCall

Message = dict[str, Any]
Exchange = list[Message]
"""One message and, if it calls tools, their results. Never split."""

_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool"}


def as_openai(message: Any) -> Message:
    """The message itself if it has OpenAI's form already; else that form of a LangChain message or its dict."""
    if isinstance(message, dict) and "role" in message and message["role"] not in ("human", "ai"):
        return message
    fields = message if isinstance(message, dict) else message.model_dump()
    role = _ROLES.get(fields.get("role") or fields.get("type") or "")
    if role is None:
        raise InvalidInput(f"The message {fields!r:.120} has no role. Write it as {{'role': ..., 'content': ...}}.")
    content = fields.get("content")
    if isinstance(content, list):
        content = [_as_part(block) for block in content]
        if all(part.get("type") == "text" for part in content):
            content = "\n".join(part["text"] for part in content)
    converted = {"role": role, "content": content, "id": fields["id"]}
    if role == "tool":
        converted["tool_call_id"] = fields.get("tool_call_id")
    if calls := fields.get("tool_calls"):
        converted["tool_calls"] = [wire_call(call["id"], call["name"], call["args"]) for call in calls]
    return converted


def _as_part(block: Any) -> dict[str, Any]:
    if isinstance(block, str):
        return {"type": "text", "text": block}
    kind, data = block.get("type"), block.get("base64") or block.get("data")
    url = f"data:{block.get('mime_type') or block.get('mimeType')};base64,{data}" if data else block.get("url")
    if kind == "image" and url:
        return {"type": "image_url", "image_url": {"url": url}}
    if kind == "file" and data:
        name = block.get("filename") or block.get("metadata", {}).get("filename", "file")
        return {"type": "file", "file": {"filename": name, "file_data": url}}
    return dict(block)


def wire_call(call_id: str, name: str, arguments: Any) -> dict[str, Any]:
    function = {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}
    return {"id": call_id, "type": "function", "function": function}


def said(role: str, text: str) -> Message:
    return {"role": role, "content": text, "id": str(uuid4())}


def result_message(call_id: str, text: str) -> Message:
    return said("tool", text) | {"tool_call_id": call_id}


def text_of(message: Message) -> str:
    content = message.get("content") or message.get("refusal") or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def calls_of(message: Message) -> list[ToolCall]:
    return [ToolCall.from_wire(call) for call in message.get("tool_calls") or () if "function" in call]


def exchanges(messages: Iterable[Message]) -> list[Exchange]:
    grouped: list[Exchange] = []
    for message in messages:
        if message["role"] != "tool":
            grouped.append([message])
        elif grouped and any(
            call["id"] == message.get("tool_call_id") for call in grouped[-1][0].get("tool_calls") or ()
        ):
            grouped[-1].append(message)  # any other result has lost its call, and providers refuse it
    return grouped


def open_calls(exchange: Exchange) -> list[ToolCall]:
    answered = {result["tool_call_id"] for result in exchange[1:]}
    unanswered = (call for call in exchange[0].get("tool_calls") or () if call["id"] not in answered)
    return [ToolCall.from_wire(call) for call in unanswered if "function" in call]


def last_request(history: list[Exchange]) -> int:
    """The index of what the user said last, or 0."""
    return next((index for index in reversed(range(len(history))) if history[index][0]["role"] == "user"), 0)


def transcript(history: Iterable[Exchange]) -> str:
    """As plain text, for a model that is to read about the conversation and not continue it."""
    lines = []
    for exchange in history:
        for message in exchange:
            if text := text_of(message):
                lines.append(f"{message['role']}: {text}")
            lines += [f"assistant calls {call.name}({call.raw_arguments})" for call in calls_of(message)]
    return "\n".join(lines)
