"""HTTP for chat completions: urllib3 for blocking calls and aiohttp on asyncio."""

from __future__ import annotations

import json
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING
from urllib.parse import unquote

from .endpoint import Endpoint
from .exchange import Exchange
from .failures import from_connection
from .transport import MAX_IDLE_CONNECTIONS, Response, Transport
from .wire import Json

if TYPE_CHECKING:
    from aiohttp import ClientSession
    from urllib3 import PoolManager

    from .loop_session import LoopSession

_CHUNK_BYTES = 65_536

# Escaping all but ASCII lets a lone surrogate in a prompt through.
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class OpenAITransport(Transport["PoolManager", "ClientSession"]):
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._url = endpoint.url("/chat/completions")
        self._headers = {"Content-Type": "application/json", "User-Agent": "threadlang"}
        if endpoint.key:
            self._headers["Authorization"] = f"Bearer {endpoint.key}"
        self._aiohttp_loaded = False

    def _open_pool(self) -> tuple[PoolManager, Callable[[], object]]:
        import urllib3

        if self.proxy is None:
            pool = urllib3.PoolManager(maxsize=MAX_IDLE_CONNECTIONS)
        else:
            login = urllib3.util.parse_url(self.proxy).auth
            headers = urllib3.make_headers(proxy_basic_auth=login and unquote(login))
            pool = urllib3.ProxyManager(
                self.proxy, proxy_headers=headers, maxsize=MAX_IDLE_CONNECTIONS
            )
        return pool, pool.clear

    def _post(self, pool: PoolManager, body: Json, timeout: float) -> Response:
        from urllib3.exceptions import HTTPError

        response = None
        try:
            response = pool.urlopen(
                "POST",
                self._url,
                body=_encode(body).encode(),
                headers=self._headers,
                timeout=timeout,
                retries=False,
                redirect=False,
                preload_content=False,
            )
            yield response.status, response.headers
            while chunk := response.read1(_CHUNK_BYTES):
                yield chunk
            response.release_conn()
        except HTTPError as error:
            raise from_connection(error, in_body=response is not None) from None
        finally:
            if response is not None:
                response.close()  # drops the connection, unless it was released above
                response.release_conn()

    async def _open_session(self) -> LoopSession[ClientSession]:
        import asyncio

        if not self._aiohttp_loaded:
            await asyncio.to_thread(import_module, "aiohttp")
            self._aiohttp_loaded = True
        import aiohttp

        from .loop_session import LoopSession

        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers=self._headers,
            timeout=aiohttp.ClientTimeout(total=None),
        )
        return LoopSession(session, session.close)

    async def asend(self, session: ClientSession, exchange: Exchange) -> None:
        import aiohttp

        data = _encode(exchange.wire.body()).encode()
        response = None
        try:
            response = await session.post(
                self._url, data=data, proxy=self.proxy, allow_redirects=False
            )
            exchange.start(response.status, response.headers)
            while chunk := await response.content.readany():
                exchange.feed(chunk)
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
            raise from_connection(error, in_body=response is not None) from None
        finally:
            if response is not None:
                response.release()  # drops the connection if the body is unfinished
