"""A client for OpenAI's Responses API, and what it shares with the one for chat completions."""

import os
import re
from typing import Any, Unpack
from urllib.parse import urlsplit

from ..core.calls import ModelRequest
from ..errors import LLMError
from .chat_providers import limits_at
from .endpoint import origin_of
from .extras import has_key
from .remote import ClientOptions, RemoteClient
from .responses_wire import ResponsesWire
from .transport import Transport

DEFAULT_BASE_URL = "https://api.openai.com/v1"


def is_openai(base_url: str) -> bool:
    """Whether this is OpenAI's own host, or a regional one such as `eu.api.openai.com`."""
    return bool(re.fullmatch(r"https://([a-z0-9-]+\.)?api\.openai\.com", origin_of(base_url)))


def speaks_responses(base_url: str) -> bool:
    """A URL that ends in the path of one API chooses it. Otherwise only OpenAI's hosts do."""
    at_openai, path = is_openai(base_url), urlsplit(base_url.strip()).path.rstrip("/")
    return path.endswith("/responses") or (at_openai and not path.endswith("/chat/completions"))


class BearerClient(RemoteClient):
    """It posts JSON to `path`, with the key as a bearer token."""

    protocol = "openai"
    path: str

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.file_limits = limits_at(self._endpoint.name)

    def _new_transport(self) -> Transport[Any]:
        from .http_transport import HttpTransport

        return HttpTransport(self._endpoint, self.path)


class OpenAIClient(BearerClient):
    """`base_url` defaults to `OPENAI_BASE_URL` or OpenAI's own, and `api_key` to `OPENAI_API_KEY`.

    That key goes to those addresses alone. For any other, the default is `THREADLANG_API_KEY`.
    `timeout` is in seconds, and covers a whole call with its retries.
    """

    path = "/responses"

    def __init__(
        self,
        api_key: str | None = None,
        max_tokens: int | None = None,
        timeout: float | None = None,
        base_url: str | None = None,
        **options: Unpack[ClientOptions],
    ) -> None:
        usual = os.environ.get("OPENAI_BASE_URL") or DEFAULT_BASE_URL
        base_url = base_url or usual
        takes_openai_key = is_openai(base_url) or origin_of(base_url) == origin_of(usual)
        # Another provider's key may be in THREADLANG_API_KEY, and must not go to OpenAI unasked.
        variable = "OPENAI_API_KEY" if takes_openai_key else "THREADLANG_API_KEY"
        super().__init__(base_url, api_key, variable, max_tokens, timeout, **options)
        if is_openai(base_url) and not (self._endpoint.key or has_key(self._endpoint.headers)):
            variable = options.get("key_variable", variable)
            raise LLMError(f"OpenAIClient needs an API key: set {variable} or pass api_key")

    def _wire(self, request: ModelRequest) -> ResponsesWire:
        return ResponsesWire(request, self.max_tokens, self._quirks)
