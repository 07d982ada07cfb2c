"""A shop's MCP server, on the official SDK. `python server.py LEDGER [http]` serves it.

Each call is noted in the ledger before it does anything else.
"""

import os
import socket
import sys
from typing import Annotated, Any, Literal

import anyio
import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent, ToolAnnotations
from pydantic import BaseModel

server = MCPServer("shop", log_level="CRITICAL")
READS = ToolAnnotations(read_only_hint=True)


class Order(BaseModel):
    id: int
    state: Literal["open", "paid"]
    extra: dict[str, Any]


class Header(BaseModel):
    value: str


def note(line):
    with open(sys.argv[1], "a") as ledger:
        print(line, file=ledger)


@server.tool(annotations=READS)
def get_order(id: int, state: Literal["open", "paid"] = "open") -> Order:
    """Look up an order."""
    return Order(id=id, state=state, extra={"gift": True})


@server.tool(name="delete-file")
async def delete_file(path: str) -> str:
    """Delete a file. Some paths misbehave, the first time."""
    with open(sys.argv[1], "a+") as ledger:
        ledger.seek(0)
        first = f"delete {path}\n" not in ledger.read()
    note(f"delete {path}")
    if path == "die" and first:
        os._exit(1)
    if path == "hang" and first:
        await anyio.sleep_forever()
    if path == "locked":
        raise ToolError("the file is locked")
    return f"deleted {path}"


@server.tool(annotations=ToolAnnotations(idempotent_hint=True))
def tag(labels: dict[str, int]) -> list[int]:
    return [*labels.values()]


@server.tool(annotations=READS, structured_output=False)
def setting(name: str):
    return str(os.getpid()) if name == "pid" else os.environ.get(name, "unset")


@server.tool(annotations=READS)
def header(name: str, context: Context) -> Annotated[CallToolResult, Header]:
    value = context.request_context.request.headers[name]
    text = TextContent(type="text", text=f"It is {value}")
    return CallToolResult(content=[text], structured_content={"value": value})


if __name__ == "__main__":
    if sys.argv[2:]:
        listener = socket.create_server(("127.0.0.1", 0))
        print(listener.getsockname()[1], flush=True)
        config = uvicorn.Config(server.streamable_http_app(), log_level="critical")
        uvicorn.Server(config).run([listener])
    else:
        server.run()
