"""The tools of an MCP server. The SDK is loaded when a server is opened."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from ..errors import SetupError
from ..limits import DEFAULT_MCP_SECONDS
from .calls import OutcomeUnknown, ToolSpec
from .forms import AdaptableTool, DeclaredTool, FunctionTool, Tool
from .mcp_address import McpAddress
from .mcp_schema import SchemaType, from_server, read_schema, to_server
from .registry import ToolRegistry

if TYPE_CHECKING:
    from mcp import types

    from .mcp_connection import Connection


def mcp_tools(
    command_or_url: str | Sequence[str | os.PathLike[str]],
    *,
    env: Mapping[str, str] | None = None,
    headers: Mapping[str, str] | None = None,
    timeout: float = DEFAULT_MCP_SECONDS,
) -> McpTools:
    """The tools of an MCP server, for the length of a `with` or an `async with`.

    A command gets only basic variables such as PATH, and those in `env`. A URL gets `headers`.
    `timeout` is how many seconds the server has to start, and to answer each call.
    """
    address = McpAddress(command_or_url)
    if env if address.url else headers:
        raise SetupError("env= is for an MCP server's command, and headers= for its URL")
    if not 0 < timeout < math.inf:
        raise SetupError(f"an MCP timeout must be a number of seconds above 0, not {timeout}")
    return McpTools(address, address.settings(env or headers), timeout)


class McpTools(ToolRegistry):
    """What `mcp_tools` gives."""

    with_built_ins = True

    def __init__(self, address: McpAddress, settings: Mapping[str, str], timeout: float) -> None:
        super().__init__()
        self.address = address
        self._settings, self._timeout = settings, timeout
        self._connection: Connection | None = None

    def __str__(self) -> str:
        return f"the MCP server `{self.address}`"

    def why_missing(self) -> str:
        if self._connection is None:
            return f"{self} is not open: use it in a `with` or `async with` block"
        return f"{self} has {', '.join(self.names()) or 'no tools'}"

    def __enter__(self) -> Self:
        connection = self._connect()
        try:
            self._offer(connection, connection.list_tools().result())
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close().result()

    async def __aenter__(self) -> Self:
        import asyncio

        await asyncio.to_thread(_connection_class)  # Importing the SDK would stall the loop.
        connection = self._connect()
        try:
            self._offer(connection, await asyncio.wrap_future(connection.list_tools()))
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        import asyncio

        connection, self._connection = self._connection, None
        if connection:
            await asyncio.shield(asyncio.wrap_future(connection.close()))

    def _connect(self) -> Connection:
        if self._connection:
            raise SetupError(f"{self} is open already")
        self._connection = _connection_class()(self.address, self._settings, self._timeout)
        return self._connection

    def _offer(self, connection: Connection, listed: Sequence[types.Tool]) -> None:
        self._tools = {each.name: McpTool(connection, each) for each in listed}


def _connection_class() -> type[Connection]:
    try:
        from .mcp_connection import Connection
    except ImportError as error:
        raise SetupError(
            f'MCP servers need the extra threadlang[mcp] ({error}): pip install "mcp>=2.4,<3"'
        ) from None
    return Connection


class McpTool(AdaptableTool):
    """It writes unless its server says that it only reads."""

    def __init__(self, connection: Connection, listed: types.Tool) -> None:
        self._connection, self._listed = connection, listed
        hints = listed.annotations
        writes = not (hints and hints.read_only_hint)
        repeats = not writes or bool(hints and hints.idempotent_hint)
        schema = {"type": "object", "properties": {}, **listed.input_schema}
        self.spec = ToolSpec(listed.name, listed.description or "", schema, writes, repeats)

    @cached_property
    def takes(self) -> SchemaType:
        return read_schema(self.spec.parameters)

    @cached_property
    def gives(self) -> SchemaType:
        schema = self._listed.output_schema
        whole = read_schema(schema) if schema else SchemaType("string")
        return whole.fields["result"].type if self._wraps else whole

    @cached_property
    def _wraps(self) -> bool:
        """Servers send a result that is no object as `{"result": ...}`."""
        return [*(self._listed.output_schema or {}).get("properties", ())] == ["result"]

    @property
    def _has_own_text(self) -> bool:
        return not self._wraps and self.gives.kind != "json"

    async def run(self, arguments: Mapping[str, Any], /) -> object:
        text, structured = await self._call(dict(arguments))
        return text if structured is None else self._unwrapped(structured)

    def under(self, declared: DeclaredTool) -> Tool:
        returns = read_schema(declared.returns.schema)

        async def run(arguments: Mapping[str, Any]) -> object:
            text, value = await self._call(to_server(arguments, self.takes))
            # Where the server has a record and the source a string, its own text is meant.
            if value is None or (text and returns.kind == "string" and self._has_own_text):
                value = text
                if returns.kind not in ("string", "labels"):
                    with suppress(ValueError):  # The declared type then refuses the text.
                        value = json.loads(text)
            elif [*returns.fields] != ["result"] or self.gives.fields:
                value = self._unwrapped(value)
            return from_server(value, returns)

        return FunctionTool(self.spec, run)

    def _unwrapped(self, structured: Any) -> Any:
        return structured.get("result") if self._wraps else structured

    async def _call(self, arguments: dict[str, Any]) -> tuple[str, Any]:
        """The text of the result, and its structured form if it has one."""
        from .mcp_connection import McpError

        try:
            result = await self._connection.call(self.spec.name, arguments)
        except OutcomeUnknown as error:
            if not self.spec.side_effects:
                raise McpError(str(error)) from None
            raise OutcomeUnknown(f"{error}. The call may have taken effect") from None
        text = "\n".join(map(_as_text, result.content))
        if result.is_error:
            raise McpError(text or "the server gave no reason")
        return text, result.structured_content


def _as_text(block: types.ContentBlock) -> str:
    if block.type == "text":
        return block.text
    if block.type == "resource_link":
        return f"[{block.name}: {block.uri}]"
    content = block.resource if block.type == "resource" else block
    return getattr(content, "text", f"[{content.mime_type or 'binary'} content is left out]")
