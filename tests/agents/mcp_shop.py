"""An MCP server on stdio or, given a listening socket's descriptor, on HTTP."""

import os
import socket
import sys

import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("shop")


@server.tool(name="stock.count")
def count(item: str) -> str:
    """Counts an item."""
    if item != "chair":
        raise ToolError(f"No {item} here.")
    return f"12, says {os.environ.get('SHOP_KEY')} and not {os.environ.get('OPENAI_API_KEY')}"


@server.tool()
def whoami(ctx: Context) -> str:
    return ctx.request_context.request.headers["authorization"]


if len(sys.argv) > 1:
    config = uvicorn.Config(server.streamable_http_app(), log_level="error")
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
else:
    server.run()
