"""A client for Claude."""

import os
from typing import Any

from ..core.calls import ModelRequest
from ..errors import LLMError
from .anthropic_wire import AnthropicWire
from .endpoint import Endpoint
from .remote import DEFAULT_TIMEOUT, RemoteClient
from .transport import Transport

DEFAULT_BASE_URL = "https://api.anthropic.com"
_KEY_VARIABLE = "ANTHROPIC_API_KEY"


class AnthropicClient(RemoteClient):
    """`api_key` defaults to `ANTHROPIC_API_KEY`, and `base_url` to `ANTHROPIC_BASE_URL`.

    `timeout` is in seconds, and covers a whole call with its retries.
    """

    protocol = "anthropic"

    def __init__(
        self,
        api_key: str | None = None,
        max_tokens: int | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        base_url: str | None = None,
    ) -> None:
        key = os.environ.get(_KEY_VARIABLE, "") if api_key is None else api_key
        if not key.strip():
            raise LLMError(f"AnthropicClient needs an API key: set {_KEY_VARIABLE} or pass api_key")
        base_url = base_url or os.environ.get("ANTHROPIC_BASE_URL") or DEFAULT_BASE_URL
        super().__init__(Endpoint(base_url, key, _KEY_VARIABLE), max_tokens, timeout)

    def _wire(self, request: ModelRequest) -> AnthropicWire:
        return AnthropicWire(request, self.max_tokens, self._quirks)

    def _new_transport(self) -> Transport[Any]:
        from .anthropic_transport import AnthropicTransport

        return AnthropicTransport(self._endpoint)
