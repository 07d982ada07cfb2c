"""HTTP through Anthropic's SDK. It hands over raw bytes, and `retries.py` does any retrying."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import Any, TypeAlias

import anthropic
import httpx2

from ..contracts.values import well_formed
from ..core.calling import call_async
from ..errors import causes_of
from . import failures
from .endpoint import Endpoint
from .exchange import Exchange
from .tls import trusted_certificates
from .transport import Transport
from .wire import Json

SdkClient: TypeAlias = (
    anthropic.Anthropic
    | anthropic.AsyncAnthropic
    | anthropic.AnthropicBedrock
    | anthropic.AsyncAnthropicBedrock
    | anthropic.AnthropicBedrockMantle
    | anthropic.AsyncAnthropicBedrockMantle
    | anthropic.AnthropicVertex
    | anthropic.AsyncAnthropicVertex
)

_MAX_IDLE_CONNECTIONS = 1024
_LEFT_TO_US: Json = {"max_retries": 0, "open_telemetry": {"traces": False, "propagation": False}}
_ARGUMENTS = ("model", "max_tokens", "messages", "stream")


class AnthropicTransport(Transport[anthropic.AsyncAnthropic]):
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        import_module("anthropic.resources.messages")  # else the first call would wait for it
        self._tls = trusted_certificates(endpoint.name, self.proxy)

    def _open(self) -> anthropic.AsyncAnthropic:
        limits = httpx2.Limits(
            max_connections=None, max_keepalive_connections=_MAX_IDLE_CONNECTIONS
        )
        secure_proxy = self.proxy and self.proxy.startswith("https:")
        http = anthropic.DefaultAsyncHttpxClient(
            follow_redirects=False,
            limits=limits,
            proxy=self.proxy
            and httpx2.Proxy(self.proxy, ssl_context=self._tls if secure_proxy else None),
            trust_env=False,
            verify=self._tls,
        )
        return anthropic.AsyncAnthropic(
            api_key=self._endpoint.key,
            base_url=self._endpoint.base_url,
            http_client=http,
            timeout=None,
            **_LEFT_TO_US,
        )

    async def send(self, session: anthropic.AsyncAnthropic, exchange: Exchange) -> None:
        no_key = {} if self._endpoint.key else {"authorization": anthropic.omit}
        await _attempt(session, exchange, self._endpoint, no_key)


class _Borrowed:
    """The application's client stays open for it."""

    async def close(self) -> None:
        pass


class GivenClientTransport(Transport[_Borrowed]):
    """The application's own client of the SDK, which knows how to sign for Bedrock or Vertex."""

    def __init__(self, endpoint: Endpoint, client: SdkClient) -> None:
        super().__init__(endpoint)
        self._is_async = isinstance(client.messages, anthropic.resources.AsyncMessages)
        # With any middleware, the SDK turns Bedrock's binary stream into server-sent events.
        middleware: Any = _pass_on_async if self._is_async else _pass_on
        self._client = client.copy(timeout=client.timeout, **_LEFT_TO_US).with_middleware(
            middleware
        )

    def _open(self) -> _Borrowed:
        return _Borrowed()

    async def send(self, session: _Borrowed, exchange: Exchange) -> None:
        if self._is_async:
            # A connection belongs to one event loop, and the next call may come from another.
            await _attempt(self._client, exchange, self._endpoint, {"connection": "close"})
            return
        parts = _blocking_attempt(self._client, _arguments(exchange, self._endpoint, {}))
        with _handing_errors_to(exchange, self._endpoint) as begun:
            response = await call_async(next, parts)
            begun.append(response)
            exchange.start(response.status_code, response.headers)
            while chunk := await call_async(next, parts, b""):
                exchange.feed(chunk)


def _pass_on(request: object, call_next: Any) -> Any:
    return call_next(request)


async def _pass_on_async(request: object, call_next: Any) -> Any:
    return await call_next(request)


async def _attempt(
    client: Any, exchange: Exchange, endpoint: Endpoint, headers: Mapping[str, object]
) -> None:
    create = client.messages.with_streaming_response.create
    with _handing_errors_to(exchange, endpoint) as begun:
        async with create(**_arguments(exchange, endpoint, headers)) as response:
            begun.append(response)
            exchange.start(response.status_code, response.headers)
            async for chunk in response.iter_bytes():
                exchange.feed(chunk)


def _blocking_attempt(client: Any, arguments: Json) -> Iterator[Any]:
    """The response, and then its chunks. Dropping the iterator closes the response."""
    with client.messages.with_streaming_response.create(**arguments) as response:
        yield response
        yield from filter(None, response.iter_bytes())


@contextmanager
def _handing_errors_to(exchange: Exchange, endpoint: Endpoint) -> Iterator[list[object]]:
    """It gives a list for the response, to tell a reply that was cut off from none at all."""
    begun: list[object] = []
    try:
        yield begun
    except anthropic.APIStatusError as error:
        exchange.start(error.status_code, error.response.headers)
        body = error.body or ""
        exchange.feed((body if isinstance(body, str) else json.dumps(body)).encode())
    except (anthropic.APIConnectionError, httpx2.RequestError) as error:
        for link in causes_of(error):
            if isinstance(link, httpx2.ProxyError) and (status := re.match(r"\d{3}", str(link))):
                raise failures.from_proxy(int(status[0])) from None
        raise failures.from_connection(error, in_body=bool(begun)) from None
    except (failures.Failure, TimeoutError):
        raise
    except Exception as error:
        if begun and not isinstance(error, ImportError):
            raise
        raise failures.from_sdk(error, endpoint) from None


def _arguments(exchange: Exchange, endpoint: Endpoint, headers: Mapping[str, object]) -> Json:
    """Most of the body goes as `extra_body`, which the SDK sends as it is."""
    body = _sendable(exchange.wire.payload(endpoint.extra_body))
    named = {name: body.pop(name) for name in _ARGUMENTS if name in body}
    return named | {"extra_body": body, "extra_headers": {**headers, **endpoint.headers}}


def _sendable(value: Any) -> Any:
    """JSON without lone surrogates, which the SDK cannot encode. A file's base64 is not copied."""
    if isinstance(value, dict):
        return {_sendable(key): _sendable(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_sendable, value)]
    return well_formed(value) if isinstance(value, str) else value
