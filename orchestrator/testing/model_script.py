"""What a simulated model is asked, and what a script can make it answer."""

import json
import threading
from collections.abc import Awaitable, Callable, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from pydantic import BaseModel


@dataclass(frozen=True)
class Request:
    """One request that the server received. Header names are in lower case."""

    path: str
    body: dict[str, Any]
    headers: Mapping[str, str] = field(repr=False)

    @property
    def model(self) -> str:
        return str(self.body.get("model"))

    @property
    def messages(self) -> list[dict[str, Any]]:
        return list(self.body.get("messages", ()))

    @property
    def text(self) -> str:
        """The text of the last message."""
        content = self.messages[-1].get("content") or ""
        return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)

    @property
    def tools(self) -> list[str]:
        """The names of the tools on offer."""
        return [tool["function"]["name"] for tool in self.body.get("tools", ())]

    @property
    def tool_results(self) -> list[str]:
        """What tools have returned since the last user message."""
        results: list[str] = []
        for message in self.messages:
            if message["role"] == "user":
                results.clear()
            elif message["role"] == "tool":
                results.append(message["content"])
        return results


class Gate:
    """Holds replies in mid-stream, so that a test can act at exactly that point."""

    def __init__(self) -> None:
        self.reached = threading.Event()
        self.released: Future[None] = Future()
        # A running future cannot be cancelled, so one client that hangs up does not disturb the others.
        self.released.set_running_or_notify_cancel()

    def wait(self, timeout: float = 30) -> None:
        """Returns once a reply is being held."""
        if not self.reached.wait(timeout):
            raise TimeoutError(f"No reply reached the gate in {timeout} s.")

    def release(self) -> None:
        if not self.released.done():
            self.released.set_result(None)


@dataclass(frozen=True)
class Answer:
    """A reply of the model. Each fault happens `after` that many deltas; a delta is about one word."""

    text: str = ""
    tool_calls: tuple[tuple[str, str], ...] = ()
    finish_reason: str | None = None
    usage: tuple[int, int] | bool = True
    fields: Mapping[str, Any] = field(default_factory=dict)
    fault: Literal["cut", "end", "error"] | Gate | None = None
    after: int = 0

    def and_call(self, name: str, /, **arguments: Any) -> Self:
        """Adds a tool call to the same reply."""
        return replace(self, tool_calls=(*self.tool_calls, (name, json.dumps(arguments, ensure_ascii=False))))

    def cut(self, after: int = 1) -> Self:
        """The connection drops."""
        return replace(self, fault="cut", after=after)

    def ended_early(self, after: int = 1) -> Self:
        """The response ends cleanly, with no finish reason."""
        return replace(self, fault="end", after=after)

    def failing(self, after: int = 1) -> Self:
        """An error event takes the place of the rest."""
        return replace(self, fault="error", after=after)

    def held(self, gate: Gate, after: int = 1) -> Self:
        """The rest waits for `gate.release()`."""
        return replace(self, fault=gate, after=after)

    def stalled(self, after: int = 1) -> Self:
        """The rest never comes."""
        return self.held(Gate(), after)


@dataclass(frozen=True)
class Raw:
    """An HTTP response, sent as it is."""

    body: str
    status: int = 200
    content_type: str = "application/json"
    headers: Mapping[str, str] = field(default_factory=dict)


Scripted = str | Answer | Raw | BaseModel | dict[str, Any]
"""Text is said as it is, and a dict or a pydantic model as JSON."""

Script = Iterable[Scripted] | Callable[[Request], Scripted | Awaitable[Scripted]]


def say(
    text: str = "", *, finish_reason: str | None = None, usage: tuple[int, int] | bool = True, **fields: Any
) -> Answer:
    """`usage` is (input, output) tokens, or False to report none. `fields` are added to the message."""
    return Answer(text, finish_reason=finish_reason, usage=usage, fields=fields)


def call_tool(name: str, /, **arguments: Any) -> Answer:
    return Answer().and_call(name, **arguments)


def http_error(
    status: int, message: str = "Simulated failure.", *, code: str | None = None, retry_after: float | None = None
) -> Raw:
    headers = {} if retry_after is None else {"retry-after": str(retry_after)}
    return Raw(json.dumps({"error": {"message": message, "code": code}}), status, headers=headers)


def html_page(status: int = 200) -> Raw:
    """What a proxy or a captive portal sends in a provider's place."""
    return Raw("<!doctype html>\n<html><body><h1>Please wait</h1></body></html>", status, "text/html")


def events(*chunks: Mapping[str, Any]) -> Raw:
    """A stream of exactly these chunks, for imitating one provider."""
    lines = [*map(json.dumps, chunks), "[DONE]"]
    return Raw("".join(f"data: {line}\n\n" for line in lines), content_type="text/event-stream")


def as_response(scripted: Scripted) -> Answer | Raw:
    if isinstance(scripted, Answer | Raw):
        return scripted
    if isinstance(scripted, BaseModel):
        return Answer(scripted.model_dump_json(by_alias=True))
    if isinstance(scripted, dict):
        return Answer(json.dumps(scripted, ensure_ascii=False))
    if isinstance(scripted, str):
        return Answer(scripted)
    raise TypeError(f"a script gives text, say(), call_tool(), a fault, a dict or a pydantic model, not {scripted!r}")


def echo(request: Request) -> str:
    """The script of a server that is given none."""
    return f"You said: {request.text}"
