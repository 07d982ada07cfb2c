"""The one protocol by which a run calls a model, and the plain ones that are adapted to it."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, Protocol

from ..tools.calls import ToolSpec
from .attachments import FileLimits
from .calling import call_async
from .calls import AgentTurn, Message, ModelRequest


class LLMClient(Protocol):
    def complete(self, model: str, prompt: str) -> str | Awaitable[str]: ...


class RouteLLMClient(Protocol):
    def route(self, model: str, prompt: str, options: Sequence[str]) -> str | Awaitable[str]: ...


class AgentLLMClient(Protocol):
    def agent_step(
        self, model: str, messages: Sequence[Message], tools: Sequence[ToolSpec]
    ) -> AgentTurn | Awaitable[AgentTurn]: ...


class FullClient(LLMClient, AgentLLMClient, Protocol):
    """A client for a workflow that has agents as well as other model steps."""


Clients = Mapping[str, LLMClient | AgentLLMClient]
"""A client for each provider that a source names. That of `"*"` serves the rest."""


class ModelClient(ABC):
    """A client that implements `respond`, and gets the plain methods from it."""

    dry_run = False
    """Whether the replies are made up. A store never mixes such runs with real ones."""
    skips_effects = False
    """Whether a run calls only the tools that are known to have no side effects."""
    concurrent = False
    """Whether independent steps may call this client at the same time."""
    billing_host: str | None = None
    """The https host that calls go to, which decides whose price list applies."""
    file_limits: FileLimits | None = None
    """What `respond` can send of `request.files`. A client with None is never given any."""

    @abstractmethod
    def respond(self, request: ModelRequest) -> AgentTurn:
        """Make one model call, or raise `LLMError`."""

    async def arespond(self, request: ModelRequest) -> AgentTurn:
        """The same on asyncio. By default, `respond` on a thread."""
        turn: AgentTurn = await call_async(self.respond, request)
        return turn

    def refusal(self, request: ModelRequest) -> str | None:
        """Why a setting of this request cannot be sent as written, with its name, if one cannot.

        A run asks before its first call, with requests that have no prompt yet.
        """
        return None

    def client_of(self, provider: str | None) -> "ModelClient":
        """The client that makes the calls of a provider. Only a mapping of clients has others."""
        return self

    def complete(self, model: str, prompt: str) -> str:
        return self._respond_to_plain(ModelRequest(model, prompt)).text

    def route(self, model: str, prompt: str, options: Sequence[str]) -> str:
        return self._respond_to_plain(ModelRequest(model, prompt, options=options)).text

    def agent_step(
        self, model: str, messages: Sequence[Message], tools: Sequence[ToolSpec]
    ) -> AgentTurn:
        return self._respond_to_plain(ModelRequest(model, messages=messages, tools=tools))

    def _respond_to_plain(self, asked: ModelRequest) -> AgentTurn:
        if (call := PLAIN_CALL.get(None)) is None:
            return self.respond(asked)
        turn = self.respond(call.restore(self, asked))
        call.inner_turns.append(turn)
        return turn


class PlainCall:
    """A request on its way through `complete`, `route` or `agent_step`.

    Those methods have no place for a schema, settings or usage. When one hands the call on to a
    `ModelClient`, by `super()` or as a wrapper, this carries them across.
    """

    __slots__ = ("client", "inner_turns", "prompt", "request", "unsent")

    def __init__(self, client: object, request: ModelRequest) -> None:
        self.client = client
        self.request = request
        system = request.system
        self.prompt = f"{system}\n\n{request.prompt}" if system else request.prompt
        self.inner_turns: list[AgentTurn] = []
        self.unsent: Sequence[str] = ()
        """The settings that the method has no parameter for."""

    def restore(self, receiver: ModelClient, asked: ModelRequest) -> ModelRequest:
        """What `receiver` was asked, with the rest of the request if it is the same call."""
        request, messages = self.request, asked.messages
        at = 0
        if request.history and request.messages and messages:  # A wrapper may have cut the history.
            at = max(0, len(messages) - len(request.messages) + len(request.history))
        prompt: Any = messages[at].get("content") if messages else asked.prompt
        same_call = prompt == self.prompt or (receiver is self.client and isinstance(prompt, str))
        if not same_call or (messages is None) != (request.messages is None):
            if asked.model != request.model:
                return asked
            return replace(asked, provider=request.provider, **request.stated())
        lead = f"{request.system}\n\n"
        system = request.system if request.system and lead in prompt else None
        prompt = prompt.replace(lead, "", 1) if system else prompt
        return replace(
            request,
            model=asked.model,
            prompt=prompt,
            system=system,
            options=asked.options or request.options,
            messages=messages
            and [*messages[:at], {**messages[at], "content": prompt}, *messages[at + 1 :]],
            history=request.history and messages and messages[:at],
            tools=asked.tools,
        )


PLAIN_CALL: ContextVar[PlainCall] = ContextVar("plain call")
