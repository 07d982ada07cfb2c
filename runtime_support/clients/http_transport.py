"""JSON over aiohttp, for any provider that needs no SDK."""

import json

import aiohttp

from .endpoint import Endpoint
from .exchange import Exchange
from .failures import from_connection, from_proxy
from .tls import trusted_certificates
from .transport import Transport

# Escaping all but ASCII lets a lone surrogate in a prompt through.
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class HttpTransport(Transport[aiohttp.ClientSession]):
    def __init__(self, endpoint: Endpoint, path: str) -> None:
        super().__init__(endpoint)
        self._url = endpoint.url(path)
        self._headers = {"content-type": "application/json", "user-agent": "threadlang"}
        if endpoint.key:
            self._headers["authorization"] = f"Bearer {endpoint.key}"
        self._headers |= endpoint.headers
        self._tls = trusted_certificates(endpoint.name, self.proxy)

    def _open(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self._tls),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None),
        )

    async def send(self, session: aiohttp.ClientSession, exchange: Exchange) -> None:
        data = _encode(exchange.wire.payload(self._endpoint.extra_body)).encode()
        response = None
        try:
            # A session's own headers would go to a proxy too, outside the tunnel.
            response = await session.post(
                self._url, data=data, headers=self._headers, proxy=self.proxy, allow_redirects=False
            )
            exchange.start(response.status, response.headers)
            while chunk := await response.content.readany():
                exchange.feed(chunk)
        except aiohttp.ClientHttpProxyError as error:
            raise from_proxy(error.status) from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
            raise from_connection(error, in_body=response is not None) from None
        finally:
            if response is not None:
                response.release()  # drops the connection if the body is unfinished
