"""Each served graph is one assistant. Its id is a UUID made from its name, and the name works in its place."""

from importlib.metadata import version
from typing import Annotated, Literal

from fastapi import Depends

from orchestrator.api.access import Calling
from orchestrator.api.problems import Unsupported
from orchestrator.api.protocol.views import assistant_id, matches, moment, selected
from orchestrator.api.routing import Body, Few, Json, Limit, Object, Offset, guarded_router
from orchestrator.client import AsyncClient
from orchestrator.errors import NotFound, suggest
from orchestrator.graph.control import END, START
from orchestrator.graph.manifest import Manifest

router = guarded_router("Assistants")


class AssistantFilter(Body):
    graph_id: str | None = None
    name: str | None = None
    metadata: Object | None = None


class AssistantSearch(AssistantFilter):
    limit: Limit = 10
    offset: Offset = 0
    sort_by: Literal["assistant_id", "graph_id", "name", "created_at", "updated_at"] | None = None
    sort_order: Literal["asc", "desc"] | None = None
    select: Few[str] | None = None


_UUID_LENGTH = 36


async def graph_of(client: AsyncClient, assistant: str) -> Manifest:
    if len(assistant) == _UUID_LENGTH:
        for manifest in await client.graphs():
            if assistant_id(manifest.name) == assistant:
                return manifest
    return await client.graph(assistant)


async def _served(assistant_id: str, caller: Calling) -> Manifest:
    manifests = await caller.client.graphs()
    for manifest in manifests:
        if assistant_id in (manifest.name, _view(manifest)["assistant_id"]):
            return manifest
    raise NotFound(f"There is no assistant {assistant_id!r}.{suggest(assistant_id, (m.name for m in manifests))}")


Served = Annotated[Manifest, Depends(_served)]


def _view(manifest: Manifest) -> Object:
    return {
        "assistant_id": assistant_id(manifest.name),
        "graph_id": manifest.name,
        "name": manifest.name,
        "description": None,
        "config": {},
        "context": {},
        "metadata": {"created_by": "system", "graph_version": manifest.version},
        "version": 1,
        "created_at": moment(0),
        "updated_at": moment(0),
    }


async def _found(client: AsyncClient, wanted: AssistantFilter) -> list[Object]:
    return [
        view
        for view in map(_view, await client.graphs())
        if wanted.graph_id in (None, view["graph_id"])
        and (wanted.name or "").lower() in view["name"].lower()
        and matches(view["metadata"], wanted.metadata)
    ]


@router.get("/info")
async def info() -> Json:
    return Json({"name": "orchestrator", "version": version("stategraph-orchestrator")})


@router.post("/assistants/search")
async def search_assistants(body: AssistantSearch, caller: Calling) -> Json:
    found, end = await _found(caller.client, body), body.offset + body.limit
    found.sort(key=lambda view: view[body.sort_by or "name"], reverse=body.sort_order == "desc")
    more = {"X-Pagination-Next": str(end)} if len(found) > end else None
    return Json([selected(view, body.select) for view in found[body.offset : end]], headers=more)


@router.post("/assistants/count")
async def count_assistants(body: AssistantFilter, caller: Calling) -> Json:
    return Json(len(await _found(caller.client, body)))


@router.get("/assistants/{assistant_id}")
async def get_assistant(graph: Served) -> Json:
    return Json(_view(graph))


@router.get("/assistants/{assistant_id}/graph")
async def get_graph(graph: Served) -> Json:
    """A subgraph is one node."""
    nodes = [START, *graph.nodes, END]
    edges = [
        {"source": edge.source, "target": edge.target, "conditional": edge.conditional, "data": edge.label}
        for edge in graph.edges
        if edge.target in nodes
    ]
    return Json({"nodes": [{"id": node, "data": {"name": node}} for node in nodes], "edges": edges})


@router.get("/assistants/{assistant_id}/schemas")
async def get_schemas(graph: Served) -> Json:
    schemas = {name: getattr(graph, name) for name in ("input_schema", "output_schema", "state_schema")}
    return Json({"graph_id": graph.name, **schemas, "config_schema": None, "context_schema": None})


@router.post("/assistants", include_in_schema=False)
@router.api_route("/assistants/{assistant_id}", methods=["PATCH", "DELETE"], include_in_schema=False)
async def change_assistant() -> Json:
    raise Unsupported("Assistants cannot be created or changed: each graph of the app is one.")
