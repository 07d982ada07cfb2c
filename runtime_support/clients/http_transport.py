"""JSON over aiohttp, for any provider that needs no SDK."""

import json
import ssl
from collections.abc import Mapping

import aiohttp

from .endpoint import Endpoint
from .exchange import Exchange
from .failures import from_connection
from .transport import Transport

# Escaping all but ASCII lets a lone surrogate in a prompt through.
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class HttpTransport(Transport[aiohttp.ClientSession]):
    def __init__(self, endpoint: Endpoint, path: str, headers: Mapping[str, str]) -> None:
        super().__init__(endpoint)
        self._url = endpoint.url(path)
        self._headers = {"Content-Type": "application/json", "User-Agent": "threadlang", **headers}
        # aiohttp's own context has read SSL_CERT_FILE once, when it was imported.
        self._tls = self._url.startswith("http:") or ssl.create_default_context()

    def _open(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self._tls),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers=self._headers,
            timeout=aiohttp.ClientTimeout(total=None),
        )

    async def _send(self, session: aiohttp.ClientSession, exchange: Exchange) -> None:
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
