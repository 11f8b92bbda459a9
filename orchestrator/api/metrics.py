"""The route that Prometheus scrapes."""

from fastapi import Response

from orchestrator.api.access import Calling
from orchestrator.api.routing import guarded_router
from orchestrator.telemetry.exposition import render

router = guarded_router("Health")


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(caller: Calling) -> Response:
    """Of the whole cluster; every copy of the API gives the same."""
    caller.must_be_operator("Reading metrics")
    return Response(await render(caller.client.session().link), media_type="text/plain; version=0.0.4")
