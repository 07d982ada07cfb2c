"""A client for any server with OpenAI's chat completions: DeepSeek, Ollama, vLLM, OpenAI itself."""

import os
from typing import Any

from ..core.calls import ModelRequest
from .endpoint import Endpoint, origin_of
from .openai_wire import OpenAIWire
from .remote import DEFAULT_TIMEOUT, RemoteClient
from .transport import Transport

DEFAULT_BASE_URL = "https://api.deepseek.com/v1"


class OpenAICompatClient(RemoteClient):
    """`base_url` defaults to `THREADLANG_BASE_URL`, and `api_key` to `THREADLANG_API_KEY`.

    `OPENAI_API_KEY` is used for `https://api.openai.com` alone. `timeout` is in seconds, and
    covers a whole call with its retries.
    """

    protocol = "openai"

    def __init__(
        self,
        base_url: str | None = None,
        api_key: str | None = None,
        max_tokens: int | None = None,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> None:
        base_url = base_url or os.environ.get("THREADLANG_BASE_URL") or DEFAULT_BASE_URL
        self._is_openai = origin_of(base_url) == "https://api.openai.com"
        variable = "THREADLANG_API_KEY"
        if self._is_openai and not os.environ.get(variable):
            variable = "OPENAI_API_KEY"
        key = os.environ.get(variable, "") if api_key is None else api_key
        super().__init__(Endpoint(base_url, key, variable), max_tokens, timeout)

    def _wire(self, request: ModelRequest) -> OpenAIWire:
        return OpenAIWire(request, self.max_tokens, self._quirks, self._is_openai)

    def _new_transport(self) -> Transport[Any]:
        from .http_transport import HttpTransport

        key = self._endpoint.key
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return HttpTransport(self._endpoint, "/chat/completions", headers)
