"""The base of the clients that see a whole request: system text, schema, limits and stream."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from ..calls import AgentTurn, Message, ModelRequest, ToolSpec


class ModelClient(ABC):
    """A client that implements `respond`, and gets the plain protocol from it.

    A run calls `respond` or `arespond`, except where a subclass or a mock has replaced
    `complete`, `route`, `agent_step` or only `respond`: then it calls the replacement.
    """

    dry_run = False
    """Whether the replies are made up. A store never mixes such runs with real ones."""

    concurrent = False
    """Whether independent steps may call this client at the same time."""

    @abstractmethod
    def respond(self, request: ModelRequest) -> AgentTurn:
        """Make one model call, or raise `LLMError`."""

    async def arespond(self, request: ModelRequest) -> AgentTurn:
        """The same on asyncio. By default, `respond` on a thread."""
        import asyncio

        return await asyncio.to_thread(self.respond, request)

    def complete(self, model: str, prompt: str) -> str:
        return self.respond(ModelRequest(model, prompt)).text

    def route(self, model: str, prompt: str, options: Sequence[str]) -> str:
        return self.respond(ModelRequest(model, prompt, options=options)).text

    def agent_step(
        self, model: str, messages: Sequence[Message], tools: Sequence[ToolSpec]
    ) -> AgentTurn:
        return self.respond(ModelRequest(model, messages=messages, tools=tools))
