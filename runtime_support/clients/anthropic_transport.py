"""HTTP through Anthropic's SDK. It hands over raw bytes, and retrying is left to the exchange."""

import json
from importlib import import_module

import anthropic
import httpx2

from ..contracts.values import well_formed
from .endpoint import Endpoint
from .exchange import Exchange
from .failures import from_connection
from .transport import Transport
from .wire import Json

_MAX_IDLE_CONNECTIONS = 1024
_CONNECTION_ERRORS = (anthropic.APIConnectionError, httpx2.RequestError)


class AnthropicTransport(Transport[anthropic.AsyncAnthropic]):
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        import_module("anthropic.resources.messages")  # else the first call would wait for it
        self._endpoint = endpoint
        self._tls = httpx2.create_ssl_context()

    def _open(self) -> anthropic.AsyncAnthropic:
        limits = httpx2.Limits(
            max_connections=None, max_keepalive_connections=_MAX_IDLE_CONNECTIONS
        )
        http = anthropic.DefaultAsyncHttpxClient(
            follow_redirects=False,
            limits=limits,
            proxy=self.proxy,
            trust_env=False,
            verify=self._tls,
        )
        return anthropic.AsyncAnthropic(
            api_key=self._endpoint.key,
            base_url=self._endpoint.base_url,
            http_client=http,
            max_retries=0,
            timeout=None,
        )

    async def _send(self, session: anthropic.AsyncAnthropic, exchange: Exchange) -> None:
        create = session.messages.with_streaming_response.create
        response = None
        try:
            async with create(**_sendable(exchange.wire.body())) as response:
                exchange.start(response.status_code, response.headers)
                async for chunk in response.iter_bytes():
                    exchange.feed(chunk)
        except anthropic.APIStatusError as error:
            exchange.start(error.status_code, error.response.headers)
            exchange.feed(json.dumps(error.body).encode())
        except _CONNECTION_ERRORS as error:
            raise from_connection(error, in_body=response is not None) from None


def _sendable(body: Json) -> Json:
    """The body without lone surrogates, which the SDK cannot encode."""
    text = json.dumps(body, ensure_ascii=False)
    repaired = well_formed(text)
    return body if repaired == text else dict(json.loads(repaired))
