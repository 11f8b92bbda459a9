"""The OpenAPI spec as a page. It has no script, since it shares its origin with the viewer, which holds a key."""

from collections.abc import Iterable, Iterator
from html import escape

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from orchestrator.api.routing import Object

router = APIRouter(include_in_schema=False)
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; frame-ancestors 'none'"
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Orchestrator API</title>
<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<style>body { font: 15px/1.5 system-ui; max-width: 60rem; margin: auto; padding: 1rem }
h3, td:not(:last-child) { font-family: monospace } td { padding-right: 1.5rem; vertical-align: top }</style>
<h1>Orchestrator API</h1><p>Send a key in the header x-api-key. A star marks what is required.
For tools, there is <a href="openapi.json">openapi.json</a>.</p>"""


@router.get("/docs")
async def reference(request: Request) -> HTMLResponse:
    return HTMLResponse("\n".join(_page(request.app.openapi())), headers={"Content-Security-Policy": _POLICY})


def _page(spec: Object) -> Iterator[str]:
    sections: dict[str, list[str]] = {}
    for path, operations in spec["paths"].items():
        for method, operation in operations.items():
            sections.setdefault(operation["tags"][0], []).append(_operation(f"{method.upper()} {path}", operation))
    yield _HEAD
    for tag, entries in sections.items():
        yield from (f"<h2>{escape(tag)}</h2>", *entries)
    yield "<h2>Types</h2>"
    for name, schema in spec["components"]["schemas"].items():
        required = schema.get("required", ())
        rows = (_row(field, kind, field in required) for field, kind in schema.get("properties", {}).items())
        about = schema.get("description", "") if "properties" in schema else " | ".join(schema.get("enum", ()))
        yield _entry(name, about, rows)


def _operation(title: str, operation: Object) -> str:
    given = operation.get("parameters", ())
    rows = [_row(f"{each['name']} ({each['in']})", each["schema"], each.get("required")) for each in given]
    if body := operation.get("requestBody"):
        rows.append(_row("body", body["content"]["application/json"]["schema"], body.get("required")))
    return _entry(title, f"{operation['summary']}. {operation.get('description', '')}", rows)


def _entry(title: str, about: str, rows: Iterable[str]) -> str:
    anchor = escape(title.replace(" ", "-"))
    return f'<h3 id="{anchor}">{escape(title)}</h3><p>{escape(about)}</p><table>{"".join(rows)}</table>'


def _row(name: str, schema: Object, required: bool | None) -> str:
    about = schema.get("description", "") + (f" Default: {schema['default']}" if "default" in schema else "")
    return f"<tr><td>{escape(name)}{'*' if required else ''}<td>{_type(schema)}<td>{escape(about)}"


def _type(schema: Object) -> str:
    if name := escape(schema.get("$ref", "").rpartition("/")[2]):
        return f'<a href="#{name}">{name}</a>'
    if "anyOf" in schema:
        return " | ".join(map(_type, schema["anyOf"]))
    if "items" in schema:
        return f"[{_type(schema['items'])}]"
    return escape(" | ".join(schema.get("enum", ())) or schema.get("const") or schema.get("type", "any"))
