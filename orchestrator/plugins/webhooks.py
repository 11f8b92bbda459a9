"""Tells the URL that a run was submitted with when the run ends or needs an answer, as a Standard Webhook."""

import base64
import hmac
import ssl
import time
from datetime import UTC, datetime
from functools import cache
from urllib.parse import urlsplit

from orchestrator.engine.events import Event
from orchestrator.engine.records import ENDED, Status
from orchestrator.errors import InvalidInput, SetupError, Unavailable
from orchestrator.graph.values import dumps
from orchestrator.plugins.base import HookContext, Plugin
from orchestrator.settings import Settings

_LONGEST_URL = 2000


def check_webhook(url: str, settings: Settings) -> None:
    """An entry with no port allows only the scheme's own."""
    allowed = settings.webhook_hosts.lower().replace(",", " ").split()
    try:
        parts = urlsplit(url)
        plain = url.isascii() and url.isprintable() and len(url) <= _LONGEST_URL and parts.port != 0
    except (ValueError, AttributeError, TypeError):
        plain = False
    if not plain or parts.scheme not in ("http", "https"):
        raise InvalidInput(f"A webhook is an http or https URL in ASCII, unlike {url!r:.100}.")
    if parts.netloc.lower() not in allowed:
        host = parts.netloc.rpartition("@")[2]
        raise InvalidInput(
            f"Webhooks may go only to hosts in ORCHESTRATOR_WEBHOOK_HOSTS, with no login; not to {host!r}."
        )


class Webhooks(Plugin):
    event_types = ("status",)
    timeout = 15
    max_attempts = 30  # about 19 hours

    def __init__(self, settings: Settings) -> None:
        self._settings, self.name = settings, "webhook"
        self.conditions = (_has_webhook,)

    async def on_event(self, ctx: HookContext, event: Event) -> None:
        import httpx2

        if ctx.webhook is None or event.data not in (*ENDED, Status.INTERRUPTED):
            return
        check_webhook(ctx.webhook, self._settings)
        about = {"run_id": ctx.run_id, "thread_id": ctx.thread_id, "graph": ctx.graph, "metadata": ctx.metadata}
        moment = datetime.fromtimestamp(event.at, UTC)
        body = dumps({"type": f"run.{event.data}", "timestamp": moment, "data": about | {"status": event.data}})
        headers = self._signed(f"{ctx.run_id}-{event.seq}", body)
        async with (
            httpx2.AsyncClient(follow_redirects=False, timeout=None, verify=_certificates()) as client,
            client.stream("POST", ctx.webhook, content=body, headers=headers) as response,
        ):
            if not response.is_success:
                raise Unavailable(f"The webhook answered {response.status_code}.")

    def _signed(self, message_id: str, body: bytes) -> dict[str, str]:
        if not self._settings.webhook_secret:
            raise SetupError("Webhooks are signed. Set ORCHESTRATOR_WEBHOOK_SECRET where the workers run.")
        key, sent_at = base64.b64decode(self._settings.webhook_secret.removeprefix("whsec_")), str(int(time.time()))
        signature = base64.b64encode(hmac.digest(key, f"{message_id}.{sent_at}.".encode() + body, "sha256")).decode()
        return {
            "content-type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": sent_at,
            "webhook-signature": f"v1,{signature}",
        }


async def _has_webhook(ctx: HookContext) -> bool:
    return ctx.webhook is not None


@cache
def _certificates() -> ssl.SSLContext:
    return ssl.create_default_context()
