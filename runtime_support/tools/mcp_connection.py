"""Talking to an MCP server through the official SDK, on a thread that has its own event loop.

So one connection serves blocking runs and any number of other loops.
"""

import asyncio
import math
import sys
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from concurrent.futures import Future
from contextlib import asynccontextmanager, nullcontext
from typing import Any, NamedTuple, TypeVar

import anyio
import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from ..errors import SetupError, describe_error
from ..limits import MAX_REPLY_BYTES
from .calls import OutcomeUnknown
from .mcp_address import McpAddress

T = TypeVar("T")


class McpError(Exception):
    """A server said that a call failed, or never got it."""


class _Session(NamedTuple):
    client: Client
    has_ended: Callable[[], bool]
    scope: anyio.CancelScope
    """Cancelling it ends the session."""


class Connection:
    """A server that has gone is started, or joined, again for the next call."""

    def __init__(self, address: McpAddress, settings: Mapping[str, str], timeout: float) -> None:
        self._address, self._settings, self._timeout = address, dict(settings), timeout
        self._name = f"the MCP server `{address}`"
        self._loop = asyncio.new_event_loop()
        self._opening: asyncio.Future[_Session | str] | None = None
        """The current session, or why there is none."""
        self._holders: dict[anyio.CancelScope, asyncio.Task[None]] = {}
        self._closed = False
        threading.Thread(target=self._run_loop, name="threadlang mcp", daemon=True).start()

    def _run_loop(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop):
            self._loop.run_forever()

    def _submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        if self._closed:
            work.close()
            raise McpError(f"{self._name} is closed: use its tools inside the `with` block")
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def list_tools(self) -> Future[list[types.Tool]]:
        return self._submit(self._list_tools())

    async def call(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        return await asyncio.wrap_future(self._submit(self._call(name, arguments)))

    def close(self) -> Future[None]:
        closing, self._closed = self._submit(self._close()), True
        closing.add_done_callback(lambda _: self._loop.call_soon_threadsafe(self._loop.stop))
        return closing

    # All below runs on the connection's own loop.

    async def _list_tools(self) -> list[types.Tool]:
        try:
            client = (await self._session()).client
        except McpError as error:
            raise SetupError(str(error)) from None
        try:
            with anyio.fail_after(self._timeout):
                page = await client.list_tools()
                tools = [*page.tools]
                while page.next_cursor:
                    page = await client.list_tools(cursor=page.next_cursor)
                    tools += page.tools
        except Exception as error:
            raise SetupError(f"{self._name} did not list its tools: {self._why(error)}") from None
        return tools

    async def _call(
        self, name: str, arguments: dict[str, Any], rejoined: bool = False
    ) -> types.CallToolResult:
        session = await self._session()
        try:
            with anyio.fail_after(self._timeout):
                return await session.client.call_tool(name, arguments)
        except (TimeoutError, ConnectionClosedError) as error:
            if isinstance(error.__cause__, httpx2.ConnectError):
                raise McpError(f"cannot reach {self._name}: {self._why(error)}") from None
            raise OutcomeUnknown(f"{self._name} failed: {self._why(error)}") from None
        except MCPError as error:
            if isinstance(error, SessionNotFoundError) and not rejoined:  # It took no call.
                session.scope.cancel()
                return await self._call(name, arguments, rejoined=True)
            raise McpError(error.message) from None
        except Exception as error:
            problem = f"the answer of {self._name} is malformed: {self._why(error)}"
            raise OutcomeUnknown(problem) from None

    async def _session(self) -> _Session:
        if self._opening and self._opening.done():
            last = self._opening.result()
            if isinstance(last, str):
                self._opening = None
            elif last.scope.cancel_called or last.has_ended():
                last.scope.cancel()
                self._opening = None
        if self._opening is None:
            self._opening, scope = self._loop.create_future(), anyio.CancelScope()
            self._holders[scope] = asyncio.create_task(self._hold(self._opening, scope))
        session = await asyncio.shield(self._opening)
        if isinstance(session, str):
            raise McpError(session)
        return session

    async def _hold(self, opened: asyncio.Future[_Session | str], scope: anyio.CancelScope) -> None:
        """Keep a session open, since the SDK must leave it in the task that entered it."""
        problem: Exception = TimeoutError()
        scope.deadline = anyio.current_time() + self._timeout
        try:
            with scope:
                async with (
                    self._streams() as (streams, has_ended),
                    Client(nullcontext(streams)) as client,
                ):
                    scope.deadline = math.inf
                    opened.set_result(_Session(client, has_ended, scope))
                    await anyio.sleep_forever()
        except Exception as error:
            problem = error
        finally:
            scope.cancel()
            del self._holders[scope]
            if not opened.done():
                verb = "reach" if self._address.url else "start"
                opened.set_result(f"cannot {verb} {self._name}: {self._why(problem)}")

    @asynccontextmanager
    async def _streams(self) -> AsyncIterator[tuple[Any, Callable[[], bool]]]:
        """The SDK's transport, and a way to tell that the server has gone before a call is sent."""
        if url := self._address.url:
            async with (
                httpx2.AsyncClient(headers=self._settings, timeout=None) as http,
                streamable_http_client(
                    url,
                    http_client=http,
                    max_sse_event_size=MAX_REPLY_BYTES,
                    keep_open_on_network_error=True,
                ) as streams,
            ):
                yield streams, lambda: False
        else:
            command, *arguments = self._address.words
            process = StdioServerParameters(command=command, args=arguments, env=self._settings)
            async with stdio_client(process, sys.__stderr__ or sys.stderr) as streams:
                output: Any = streams[0]
                yield streams, lambda: not output.statistics().open_send_streams

    async def _close(self) -> None:
        for scope in self._holders:
            scope.cancel()
        await asyncio.gather(*self._holders.values())

    def _why(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            return f"it gave no answer in {self._timeout:g} s"
        if isinstance(error, ConnectionClosedError):
            if isinstance(error.__cause__, httpx2.ConnectError):
                return str(error.__cause__)
            if isinstance(error.__cause__, httpx2.LocalProtocolError):  # It quotes the header.
                return "a header has a character that HTTP does not allow"
            return "the connection broke" if self._address.url else "it ended without an answer"
        if isinstance(error, OSError) and error.strerror:
            return error.strerror
        return str(error) if isinstance(error, MCPError) else describe_error(error)
