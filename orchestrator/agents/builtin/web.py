"""JSON over HTTP, for the tools that call a web service."""

import json
from typing import Any

from orchestrator.agents.tools import ToolError

_SECONDS = 20
_LARGEST_REPLY = 4 * 1024 * 1024


async def fetch_json(
    service: str, method: str, url: str, advice: dict[int, str] | None = None, **request: Any
) -> dict[str, Any]:
    """Raises `ConnectionError` for what may pass, which the tool's retries cover, and `ToolError` for the rest."""
    import aiohttp

    body = bytearray()
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_SECONDS), trust_env=True) as session,
            session.request(method, url, **request) as response,
        ):
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > _LARGEST_REPLY:
                    raise ToolError(f"{service} sent more than {_LARGEST_REPLY:,} bytes.")
    except (aiohttp.ClientError, TimeoutError) as error:  # its text may hold the URL, and so a password
        raise ConnectionError(f"{service} did not answer ({type(error).__name__}).") from None
    if not response.ok:
        # Advice replaces the body, which for a refused key may quote a part of it.
        detail = (advice or {}).get(response.status) or " ".join(body.decode(errors="replace").split())
        problem = f"{service} answered HTTP {response.status}. {detail}"
        raise ConnectionError(problem) if response.status == 429 or response.status >= 500 else ToolError(problem)
    try:
        return dict(json.loads(body))
    except (ValueError, TypeError):
        raise ConnectionError(f"{service} did not answer with a JSON object.") from None
