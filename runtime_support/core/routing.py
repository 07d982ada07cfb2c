"""Giving each call to the client of its provider, when `llm_client` is a mapping."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..errors import SetupError
from .calls import AgentTurn, ModelRequest
from .client import ModelClient


class Router(ModelClient):
    """`clients` is by provider name, and its `"*"` serves the rest.

    Its flags are those of the clients of `providers`, or of all its clients if there are none. One
    dry client among them makes a run dry, so that a made-up reply never passes for real.
    """

    def __init__(
        self,
        clients: Mapping[str, Any],
        adapt: Callable[[Any], ModelClient],
        providers: Iterable[str | None] = (),
    ) -> None:
        self.clients = clients
        self._adapt = adapt
        self._found: dict[str | None, ModelClient] = {}
        used = [*map(self.client_of, [*providers] or [*clients])]
        self.dry_run = any(client.dry_run for client in used)
        self.skips_effects = any(client.skips_effects for client in used)
        self.concurrent = all(client.concurrent for client in used)

    def client_of(self, provider: str | None) -> ModelClient:
        if provider not in self._found:
            self._found[provider] = self._adapt(self._given(provider)).client_of(provider)
        return self._found[provider]

    def _given(self, provider: str | None) -> object:
        for name in (provider or "*", "*"):
            try:
                return self.clients[name]
            except KeyError:
                pass
        missing = f"the provider {provider!r}" if provider else "a model that names no provider"
        keys = f'{provider!r} or "*"' if provider else '"*"'
        known = ", ".join(map(repr, self.clients)) or "none"
        raise SetupError(f"llm_client has no client for {missing}: add {keys} (it has: {known})")

    def refusal(self, request: ModelRequest) -> str | None:
        return self.client_of(request.provider).refusal(request)

    def respond(self, request: ModelRequest) -> AgentTurn:
        return self.client_of(request.provider).respond(request)

    async def arespond(self, request: ModelRequest) -> AgentTurn:
        return await self.client_of(request.provider).arespond(request)
