"""Scripted answers in the wire format of Chat Completions."""

import base64
import math
import re
import struct
import time
import uuid
import zlib
from collections.abc import Iterator
from typing import Any

from pydantic_core import to_json

from orchestrator.testing.model_script import Answer, Request

WORD = re.compile(r"\s*\S+|\s+")
STREAM_ERROR = {"error": {"message": "The simulated model failed in mid-reply.", "type": "server_error"}}


def event(value: Any) -> bytes:
    return b"data: " + to_json(value) + b"\n\n"


class Completion:
    """One answer to one request, whole or as a stream. A token is a word."""

    def __init__(self, request: Request, answer: Answer) -> None:
        self._request, self._answer = request, answer
        self._head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": request.model}
        self._calls: list[dict[str, Any]] = [
            {"id": f"call_{uuid.uuid4().hex[:24]}", "type": "function", "function": {"name": name, "arguments": text}}
            for name, text in answer.tool_calls
        ]
        self._finish_reason = answer.finish_reason or ("tool_calls" if self._calls else "stop")
        self.deltas = list(self._split())

    def _split(self) -> Iterator[dict[str, Any]]:
        for word in WORD.findall(self._answer.text):
            yield {"content": word}
        for index, call in enumerate(self._calls):
            yield {"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]}
            for word in WORD.findall(call["function"]["arguments"]):
                yield {"tool_calls": [{"index": index, "function": {"arguments": word}}]}

    def _usage(self) -> dict[str, int]:
        if isinstance(self._answer.usage, tuple):
            read, written = self._answer.usage
        else:
            read = sum(len(str(message.get("content") or "").split()) + 3 for message in self._request.messages)
            written = len(self.deltas)
        return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}

    def chunk(self, delta: dict[str, Any], finish_reason: str | None = None) -> bytes:
        return self._event(choices=[{"index": 0, "delta": delta, "finish_reason": finish_reason}])

    def _event(self, **fields: Any) -> bytes:
        return event({**self._head, "object": "chat.completion.chunk", **fields})

    def opening(self) -> bytes:
        return self.chunk({"role": "assistant", "content": "", **self._answer.fields})

    def closing(self) -> bytes:
        wanted = self._answer.usage and self._request.body.get("stream_options", {}).get("include_usage")
        usage = self._event(choices=[], usage=self._usage()) if wanted else b""
        return self.chunk({}, self._finish_reason) + usage + b"data: [DONE]\n\n"

    def whole(self) -> bytes:
        message = {"role": "assistant", "content": self._answer.text or None, **self._answer.fields}
        if self._calls:
            message["tool_calls"] = self._calls
        choice = {"index": 0, "message": message, "finish_reason": self._finish_reason}
        usage = {"usage": self._usage()} if self._answer.usage else {}
        return to_json({**self._head, "object": "chat.completion", "choices": [choice], **usage})


def embeddings(request: Request) -> bytes:
    """Hashed bags of words, so that texts which share words are near each other."""
    given, size = request.body["input"], request.body.get("dimensions", 64)
    rows, tokens = [], 0
    for index, text in enumerate([given] if isinstance(given, str) else given):
        counts = [0] * size
        for word in re.findall(r"\w+", str(text).lower()) or [""]:
            counts[zlib.crc32(word.encode()) % size] += 1
        tokens += sum(counts)
        length = math.hypot(*counts)
        vector: Any = [count / length for count in counts]
        if request.body.get("encoding_format") == "base64":
            vector = base64.b64encode(struct.pack(f"<{size}f", *vector)).decode()
        rows.append({"object": "embedding", "index": index, "embedding": vector})
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return to_json({"object": "list", "model": request.model, "data": rows, "usage": usage})
