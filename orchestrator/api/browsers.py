"""Keeps web pages from driving the API through their visitor's browser, unless the operator lists them."""

from ipaddress import ip_address

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from orchestrator.api.problems import problem
from orchestrator.api.settings import ApiSettings, host_name


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


class BrowserGuard:
    """Host stops a page whose own name was pointed at this machine. Origin stops the others."""

    def __init__(self, app: ASGIApp, settings: ApiSettings, loopback_only: bool) -> None:
        self._app, self._origins, self._hosts = app, settings.api_origins, settings.api_hosts
        self._any_host = not loopback_only and not settings.api_hosts  # there, every request needs a key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self._refusal(Headers(scope=scope))
        if refusal is None:
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await problem(403, refusal)(scope, receive, send)

    def _refusal(self, headers: Headers) -> str | None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if not (self._any_host or is_loopback(name := host_name(host)) or name in self._hosts):
            return f"The API does not serve the host {host!r:.100}. An operator can add it with --allow-host."
        if origin is None:  # an image or a script that another site embeds has none
            embedded = headers.get("sec-fetch-site") in ("cross-site", "same-site")
            if embedded and headers.get("sec-fetch-dest") != "document":
                return "Another site may not embed the API."
        elif origin not in self._origins and origin.partition("://")[2] != host:
            return f"Pages from {origin!r:.100} may not call the API. An operator can add it with --allow-origin."
        return None
