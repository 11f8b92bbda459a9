"""A simulated model: a real HTTP server on loopback that answers from a script."""

import argparse
import asyncio
import inspect
import pkgutil
import signal
import socket
import threading
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Self

from aiohttp import web
from pydantic_core import from_json, to_json

from orchestrator.llm import Model
from orchestrator.testing import model_wire
from orchestrator.testing.model_script import (
    Answer,
    Gate,
    Raw,
    Request,
    Script,
    as_response,
    call_tool,
    echo,
    events,
    html_page,
    http_error,
    say,
)

__all__ = ["Answer", "Gate", "ModelServer", "Raw", "Request", "call_tool", "events", "html_page", "http_error", "say"]

BACKLOG = 8192


class ModelServer:
    """Serves from a background thread while its `with` block runs.

    The script is a list of replies, given out in order, or a plain or async function of the request.
    It answers chat requests; embeddings need none. Delays are in seconds.
    """

    def __init__(
        self,
        script: Script = echo,
        *,
        token_delay: float = 0,
        first_token_delay: float = 0,
        api_key: str | None = None,
        port: int = 0,
        record: bool = True,
    ) -> None:
        self.token_delay, self.first_token_delay = token_delay, first_token_delay
        self._api_key, self._port, self._record = api_key, port, record
        self.requests: list[Request] = []
        self.play(script)

    def play(self, script: Script) -> None:
        """Replaces the script and forgets the requests so far."""
        self._script = script if callable(script) else iter([script] if isinstance(script, str) else script)
        self.requests.clear()

    def model(self, name: str = "simulated", **options: Any) -> Model:
        """A declaration that points here, with retries that hardly wait."""
        return Model(name, **{"base_url": self.url, "api_key": self._api_key, "retry_delay": 0.001, **options})

    def __enter__(self) -> Self:
        listener = socket.create_server(("127.0.0.1", self._port), backlog=BACKLOG)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        self._stop: Future[None] = Future()
        self._thread = threading.Thread(target=asyncio.run, args=(self._serve(listener),), daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._stop.set_result(None)
        self._thread.join()

    async def _serve(self, listener: socket.socket) -> None:
        app = web.Application(client_max_size=2**28)
        app.router.add_post("/v1/{path:chat/completions|embeddings}", self._handle)
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.05)
        await runner.setup()
        await web.SockSite(runner, listener, backlog=BACKLOG).start()
        await asyncio.wrap_future(self._stop)
        await runner.cleanup()

    async def _handle(self, http: web.Request) -> web.StreamResponse:
        headers = {name.lower(): value for name, value in http.headers.items()}
        request = Request(http.match_info["path"], from_json(await http.read()), headers)
        if self._record:
            self.requests.append(request)
        response = await self._choose(request)
        if isinstance(response, Answer):
            return await self._speak(http, request, response)
        return web.Response(
            text=response.body, status=response.status, content_type=response.content_type, headers=response.headers
        )

    async def _choose(self, request: Request) -> Answer | Raw:
        if self._api_key and (given := request.headers.get("authorization")) != f"Bearer {self._api_key}":
            return http_error(401, f"Incorrect API key provided: {given}", code="invalid_api_key")
        if request.path == "embeddings":
            return Raw(model_wire.embeddings(request).decode())
        # A fault in the script is a 400, which no client retries, so the test fails at once with the reason.
        try:
            if not callable(self._script):
                return as_response(next(self._script, http_error(400, "The script has no reply left.")))
            scripted = self._script(request)
            return as_response(await scripted if inspect.isawaitable(scripted) else scripted)
        except Exception as error:
            return http_error(400, f"The script raised {type(error).__name__}: {error}")

    async def _speak(self, http: web.Request, request: Request, answer: Answer) -> web.StreamResponse:
        completion, streaming = model_wire.Completion(request, answer), bool(request.body.get("stream"))
        response = web.StreamResponse()
        response.content_type = "text/event-stream" if streaming else "application/json"

        async def send(deltas: list[dict[str, Any]]) -> None:
            if not streaming:
                await asyncio.sleep(self.token_delay * len(deltas))
            elif not self.token_delay:
                await response.write(b"".join(map(completion.chunk, deltas)))
            else:
                for delta in deltas:
                    await response.write(completion.chunk(delta))
                    await asyncio.sleep(self.token_delay)

        await asyncio.sleep(self.first_token_delay)
        with suppress(ConnectionError):
            await response.prepare(http)
            if streaming:
                await response.write(completion.opening())
            await send(completion.deltas[: answer.after])
            if isinstance(answer.fault, Gate):
                answer.fault.reached.set()
                await asyncio.wrap_future(answer.fault.released)
            elif answer.fault:
                if answer.fault == "error":
                    await response.write((model_wire.event if streaming else to_json)(model_wire.STREAM_ERROR))
                elif answer.fault == "cut" and http.transport:
                    http.transport.close()
                return response
            await send(completion.deltas[answer.after :])
            await response.write_eof(completion.closing() if streaming else completion.whole())
        return response


def main() -> None:
    parser = argparse.ArgumentParser(description="Serves a simulated model, and prints its URL once it listens.")
    parser.add_argument("--script", metavar="MODULE:NAME", help="a function of the request, or a list of replies")
    parser.add_argument("--port", type=int, default=0, help="default: any free port")
    parser.add_argument("--token-delay", type=float, default=0, metavar="SECONDS")
    parser.add_argument("--first-token-delay", type=float, default=0, metavar="SECONDS")
    options = vars(parser.parse_args())
    name = options.pop("script")
    try:
        script = pkgutil.resolve_name(name) if name else echo
    except (ImportError, AttributeError, ValueError) as error:
        parser.error(f"--script {name}: {error}")
    stop = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, stop)
    with ModelServer(script, record=False, **options) as server:
        print(server.url, flush=True)
        signal.sigwait(stop)


if __name__ == "__main__":
    main()
