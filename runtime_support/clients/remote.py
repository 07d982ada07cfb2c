"""The base of the clients that call a provider. A subclass names a wire and a transport."""

import asyncio
import hashlib
import math
import os
import threading
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self, TypedDict, Unpack
from urllib.parse import urlsplit

from ..contracts.reasoning import reply_or_nothing
from ..core.calls import AgentTurn, ModelRequest
from ..core.client import ModelClient
from ..errors import LLMError
from . import blocking
from .caching import CacheWriters
from .endpoint import Endpoint
from .exchange import Exchange
from .extras import has_key, secret_headers
from .failures import Failure
from .pacer import KnownLimits, pacer_for
from .retries import LAST_CALL_SECONDS, Attempts
from .time_limit import TimeLimit
from .transport import Transport
from .wire import Quirks, Wire


class ClientOptions(TypedDict, total=False):
    """The keywords that every real client takes."""

    headers: Mapping[str, str] | None
    extra_body: Mapping[str, Any] | None
    max_concurrency: int | None
    requests_per_minute: float | None
    cache: bool
    key_variable: str
    """The environment variable that holds the key, in place of the usual one. It may be unset."""


class RemoteClient(ModelClient):
    """Safe to share among threads and event loops. Closing is optional, and not final."""

    concurrent = True

    protocol: str
    """Whose API the client speaks, as telemetry names it."""

    def __init__(
        self,
        base_url: str,
        api_key: str | None,
        usual_variable: str,
        max_tokens: int | None,
        timeout: float | None,
        **options: Unpack[ClientOptions],
    ) -> None:
        if unknown := options.keys() - ClientOptions.__optional_keys__:
            kind = type(self).__name__
            raise TypeError(f"{kind}() got an unexpected keyword argument {min(unknown)!r}")
        headers, key_variable = options.get("headers"), options.get("key_variable", usual_variable)
        if api_key is None:
            api_key = "" if has_key(headers) else os.environ.get(key_variable, "")
        at_once, rate = options.get("max_concurrency"), options.get("requests_per_minute")
        _check_positive("max_tokens", max_tokens, "integer")
        _check_positive("timeout", timeout, "number of seconds")
        _check_positive("max_concurrency", at_once, "integer")
        _check_positive("requests_per_minute", rate, "number")
        self.max_tokens, self.timeout = max_tokens, timeout
        self._limits = KnownLimits(at_once or math.inf, 60 / rate if rate else 0.0)
        self._endpoint = Endpoint(
            base_url, api_key, key_variable, headers, options.get("extra_body")
        )
        self.billing_host = self._endpoint.billing_host
        self._account = self._endpoint.base_url.rstrip("/"), *self._endpoint.secrets
        self._cache = CacheWriters() if options.get("cache", True) else None
        self._quirks: Quirks = set()
        self._transport: Transport[Any] | None = None
        self._lock = threading.Lock()

    @property
    def address(self) -> str:
        """What tells this base URL from others. Its path and query may be secret, so are hashed."""
        name, url = self._endpoint.name, urlsplit(self._endpoint.url(""))
        rest = (url.path + url.query).encode(errors="replace")
        return f"{name}/...{hashlib.sha256(rest).hexdigest()[:6]}" if rest else name

    @property
    def identity(self) -> list[object]:
        """All that this client adds to a request, and that may change the reply. No key does."""
        endpoint = self._endpoint
        secret = secret_headers(endpoint.headers)
        headers = {name: value for name, value in endpoint.headers.items() if name not in secret}
        return [type(self).__name__, self.address, self.max_tokens, headers, endpoint.extra_body]

    @staticmethod
    def last_call_seconds() -> float | None:
        """How long this task's last answered call took, leaving out its waits for a turn."""
        return LAST_CALL_SECONDS.get()

    @abstractmethod
    def _wire(self, request: ModelRequest) -> Wire: ...

    @abstractmethod
    def _new_transport(self) -> Transport[Any]:
        """Called at the first request, and only then is an HTTP library imported."""

    def refusal(self, request: ModelRequest) -> str | None:
        try:
            if request.stated():
                self._wire(request).settings()
        except Failure as failure:
            return str(failure)
        return None

    def respond(self, request: ModelRequest) -> AgentTurn:
        if self._transport is None:
            self._load()
        # Not `self.arespond`, which a subclass may have written in terms of this method.
        return blocking.respond(partial(RemoteClient.arespond, self), request)

    async def arespond(self, request: ModelRequest) -> AgentTurn:
        if (transport := self._transport) is None:
            transport = await asyncio.to_thread(self._load)  # Importing it would stall the loop.
        if why := self.refusal(request):
            raise LLMError(f"model {request.model!r} at {self._endpoint.name}: {why}", shared=True)
        if request.shared and self._cache:
            async with self._cache.turn(request):
                return await self._attempts(request).make(transport)
        return await self._attempts(request).make(transport)

    def _respond_to_plain(self, asked: ModelRequest) -> AgentTurn:
        """Code that calls `complete`, `route` or `agent_step` may have no run to drop reasoning."""
        turn = super()._respond_to_plain(asked)
        return replace(turn, text=reply_or_nothing(turn.text))

    def _attempts(self, request: ModelRequest) -> Attempts:
        whose = "the step's" if request.timeout else "the client's"
        time_limit = TimeLimit(request.timeout or self.timeout, whose)
        exchange = Exchange(self._wire(request), self._endpoint, time_limit)
        exchange.wire.caches = self._cache is not None
        return Attempts(exchange, pacer_for(self._account, request.model), self._limits)

    def _load(self) -> Transport[Any]:
        with self._lock:
            self._transport = self._transport or self._new_transport()
            return self._transport

    def close(self) -> None:
        """Close the connections. Those of an event loop close at its next turn."""
        if self._transport:
            self._transport.close()

    async def aclose(self) -> None:
        if self._transport:
            await self._transport.aclose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} for {self._endpoint.name}>"


def _check_positive(name: str, value: float | None, kind: str) -> None:
    allowed = (int,) if kind == "integer" else (int, float)
    if value is not None and not (isinstance(value, allowed) and 0 < value < math.inf):
        raise LLMError(f"{name} must be a positive {kind}, not {value!r}")
