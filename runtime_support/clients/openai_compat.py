"""A client for any server with OpenAI's chat completions: DeepSeek, Ollama, vLLM and others."""

import os
from typing import Any, Unpack

from ..core.calls import ModelRequest
from .openai import BearerClient, OpenAIClient, is_openai, speaks_responses
from .openai_wire import OpenAIWire
from .remote import ClientOptions

DEFAULT_BASE_URL = "https://api.deepseek.com/v1"
_KEY_VARIABLE = "THREADLANG_API_KEY"


class OpenAICompatClient(BearerClient):
    """`base_url` defaults to `THREADLANG_BASE_URL`, and `api_key` to `THREADLANG_API_KEY`.

    `OPENAI_API_KEY` is used for OpenAI's hosts alone. `timeout` is in seconds, and covers a whole
    call with its retries.
    """

    path = "/chat/completions"

    def __init__(
        self,
        base_url: str | None = None,
        api_key: str | None = None,
        max_tokens: int | None = None,
        timeout: float | None = None,
        **options: Unpack[ClientOptions],
    ) -> None:
        base_url = _or_default(base_url)
        self._is_openai = is_openai(base_url)
        variable = _KEY_VARIABLE
        if self._is_openai and not os.environ.get(variable):
            variable = "OPENAI_API_KEY"
        super().__init__(base_url, api_key, variable, max_tokens, timeout, **options)

    def _wire(self, request: ModelRequest) -> OpenAIWire:
        return OpenAIWire(request, self.max_tokens, self._quirks, self._is_openai)


def openai_backend(base_url: str | None = None, **options: Any) -> BearerClient:
    """The client of `--backend openai`. OpenAI's current models take tools only on Responses."""
    base_url = _or_default(base_url)
    if not speaks_responses(base_url):
        return OpenAICompatClient(base_url, **options)
    options.setdefault("api_key", os.environ.get(_KEY_VARIABLE) or None)
    return OpenAIClient(base_url=base_url, **options)


def _or_default(base_url: str | None) -> str:
    return base_url or os.environ.get("THREADLANG_BASE_URL") or DEFAULT_BASE_URL
