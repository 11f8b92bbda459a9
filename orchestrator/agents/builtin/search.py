"""Web search, through your own SearXNG server or through Tavily."""

import os
from typing import Any

from orchestrator.agents.builtin.web import fetch_json
from orchestrator.agents.tools import ToolError, tool

_RESULTS = 5
_DESCRIPTION = "Searches the web. Gives the title, address and an excerpt of the best pages."


@tool(name="web_search", description=_DESCRIPTION, timeout=60, retries=2)
async def searxng_search(query: str) -> list[dict[str, str]]:
    if not (base := os.environ.get("SEARXNG_URL")):
        raise ToolError("web_search needs the variable SEARXNG_URL to be set on its worker.")
    advice = {403: "Add json to search.formats in its settings.yml."}
    url, params = f"{base.rstrip('/')}/search", {"q": query, "format": "json"}
    found = await fetch_json("SearXNG", "GET", url, advice, params=params)
    if not found["results"] and (failed := found.get("unresponsive_engines")):  # not the same as finding nothing
        raise ConnectionError(f"SearXNG's engines did not answer: {failed}")
    return _pages(found["results"])


@tool(name="web_search", description=_DESCRIPTION, timeout=60, retries=2, secrets={"api_key": "TAVILY_API_KEY"})
async def tavily_search(query: str, api_key: str) -> list[dict[str, str]]:
    url = f"{(os.environ.get('TAVILY_URL') or 'https://api.tavily.com').rstrip('/')}/search"
    body, headers = {"query": query, "max_results": _RESULTS}, {"Authorization": f"Bearer {api_key}"}
    found = await fetch_json("Tavily", "POST", url, {401: "Check TAVILY_API_KEY."}, json=body, headers=headers)
    return _pages(found["results"])


def _pages(results: list[dict[str, Any]]) -> list[dict[str, str]]:
    return [{key: page.get(key) or "" for key in ("title", "url", "content")} for page in results[:_RESULTS]]
