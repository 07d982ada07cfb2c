"""A client for Claude."""

import os
from typing import TYPE_CHECKING, Any, Unpack

from ..core.calls import ModelRequest
from ..errors import LLMError
from .anthropic_wire import AnthropicWire
from .extras import has_key
from .file_parts import ANTHROPIC_LIMITS, BEDROCK_LIMITS
from .remote import ClientOptions, RemoteClient
from .transport import Transport

if TYPE_CHECKING:
    from .anthropic_transport import SdkClient

DEFAULT_BASE_URL = "https://api.anthropic.com"
_KEY_VARIABLE = "ANTHROPIC_API_KEY"
_SDK_SECRETS = ("api_key", "auth_token", "access_token", "aws_session_token", "aws_secret_key")


class AnthropicClient(RemoteClient):
    """`api_key` defaults to `ANTHROPIC_API_KEY`, and `base_url` to `ANTHROPIC_BASE_URL`.

    In place of those two, `client` is one of the SDK's, sync or async: `AnthropicBedrock()`, say.
    `timeout` is in seconds, and covers a whole call with its retries.
    """

    protocol = "anthropic"
    file_limits = ANTHROPIC_LIMITS

    def __init__(
        self,
        api_key: str | None = None,
        max_tokens: int | None = None,
        timeout: float | None = None,
        base_url: str | None = None,
        *,
        client: "SdkClient | None" = None,
        **options: Unpack[ClientOptions],
    ) -> None:
        if hasattr(api_key, "messages"):
            raise LLMError("give the SDK's client by name: AnthropicClient(client=...)")
        self._given = client
        if client is None:
            base_url = base_url or os.environ.get("ANTHROPIC_BASE_URL") or DEFAULT_BASE_URL
            super().__init__(base_url, api_key, _KEY_VARIABLE, max_tokens, timeout, **options)
            has_any = self._endpoint.key or has_key(self._endpoint.headers)
            if not (has_any or "key_variable" in options):
                raise LLMError(
                    f"AnthropicClient needs an API key: set {_KEY_VARIABLE} or pass api_key"
                )
            return
        if api_key or base_url:
            raise LLMError("the SDK's client has its own key and base URL; set them there")
        if not all(hasattr(client, name) for name in ("messages", "with_middleware", "base_url")):
            kind = type(client).__name__
            raise LLMError(f"client must be one of the anthropic package's clients, not a {kind}")
        if hasattr(client, "aws_region"):
            self.file_limits = BEDROCK_LIMITS
        held = (getattr(client, name, None) for name in _SDK_SECRETS)
        key = next((secret for secret in held if isinstance(secret, str)), "")
        where = "the credentials of the SDK's client"
        super().__init__(str(client.base_url), key, where, max_tokens, timeout, **options)

    def _wire(self, request: ModelRequest) -> AnthropicWire:
        return AnthropicWire(request, self.max_tokens, self._quirks)

    def _new_transport(self) -> Transport[Any]:
        from .anthropic_transport import AnthropicTransport, GivenClientTransport

        if self._given is None:
            return AnthropicTransport(self._endpoint)
        return GivenClientTransport(self._endpoint, self._given)
