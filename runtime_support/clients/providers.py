"""The clients of the providers that sources name, as the command line and the server make them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from ..errors import LLMError, SetupError
from .chat_providers import CHAT_PROVIDERS
from .endpoint import is_loopback, origin_of

if TYPE_CHECKING:
    from .remote import RemoteClient

DEFAULT_PROVIDER = "anthropic"
KNOWN_PROVIDERS = ("anthropic", "openai", *CHAT_PROVIDERS)


class ProviderClients(dict[str, "RemoteClient"]):
    """A mapping for `llm_client` that makes each client when it is first asked for.

    `urls` has the providers that the user named, each with its URL or None for its usual one.
    `options` are for every client.
    """

    def __init__(self, urls: Mapping[str, str | None] | None = None, **options: Any) -> None:
        self._urls = dict(urls or {})
        self._options = options
        self._allowed: set[str] | None = None
        for name, url in self._urls.items():
            if url is None and name not in KNOWN_PROVIDERS:
                raise _unknown(name)

    def allow_only(self, providers: Iterable[str]) -> None:
        """From now on, refuse all but these, those that the user named, and the default."""
        self._allowed = {DEFAULT_PROVIDER, *self._urls, *providers}

    def __missing__(self, name: str) -> RemoteClient:
        if name == "*":
            if DEFAULT_PROVIDER not in self._urls and _was_meant_for_another_server():
                raise LLMError(
                    "THREADLANG_BASE_URL is set, but a model with no provider would go to "
                    "Anthropic: add --backend openai to call that address, or --provider anthropic "
                    "to go to Anthropic all the same"
                )
            try:
                return self.setdefault(name, self._make(DEFAULT_PROVIDER))
            except LLMError as error:
                others = "or choose --backend openai, or --dry-run for made-up replies"
                raise LLMError(f"{error}; {others}") from None
        if name not in self._urls and name not in KNOWN_PROVIDERS:
            raise _unknown(name)
        if self._allowed is not None and name not in self._allowed:
            raise SetupError(
                f"this server does not allow the provider {name!r}; its operator can, with "
                f"`--provider {name}` (it allows: {', '.join(sorted(self._allowed))})"
            )
        try:
            return self.setdefault(name, self._make(name))
        except LLMError as error:
            raise LLMError(f"provider {name!r}: {error}") from None

    def _make(self, name: str) -> RemoteClient:
        from .anthropic import AnthropicClient
        from .openai import OpenAIClient
        from .openai_compat import OpenAICompatClient

        options, variable = dict(self._options), f"{name.upper()}_API_KEY"
        if url := self._urls.get(name):
            if variable.removesuffix("_API_KEY").lower() in KNOWN_PROVIDERS:
                variable = f"THREADLANG_{variable}"  # The usual key is for the usual host alone.
            options |= {"base_url": url, "key_variable": variable}
        elif (known := CHAT_PROVIDERS.get(name)) and not known.needs_key:
            options |= {"base_url": known.url, "api_key": ""}
        elif known:
            if not os.environ.get(variable, "").strip():
                raise LLMError(f"it needs an API key: set {variable}")
            options |= {"base_url": known.url, "key_variable": variable}
        if name == "anthropic":
            return AnthropicClient(**options)
        return OpenAIClient(**options) if name == "openai" else OpenAICompatClient(**options)


def _was_meant_for_another_server() -> bool:
    """Whether the environment names a server, while the default one is off this machine."""
    if not os.environ.get("THREADLANG_BASE_URL"):
        return False
    default = os.environ.get("ANTHROPIC_BASE_URL")
    return not (default and is_loopback(urlsplit(origin_of(default)).hostname or ""))


def _unknown(name: str) -> SetupError:
    return SetupError(
        f"the provider {name!r} has no address: give one with `--provider {name}=URL`, or use one "
        f"of {', '.join(KNOWN_PROVIDERS)}"
    )
