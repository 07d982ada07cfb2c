"""What a client must have, and how a request reaches any client that has it."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

from .calls import AgentTurn, Message, ModelRequest, ToolCall, ToolSpec
from .clients.base import ModelClient
from .values import plain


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


def is_own(client: object, method: str) -> bool:
    """Whether this is a `ModelClient` in which nothing has replaced the method."""
    return ModelClient in type(client).__mro__ and getattr(
        getattr(client, method), "__func__", None
    ) is getattr(ModelClient, method)


def responds_natively(client: ModelClient) -> bool:
    """Whether `arespond` stands for `respond`, which a subclass or a mock may have replaced."""
    for owner in (client, *type(client).__mro__):
        members = vars(owner)
        if "arespond" in members or "respond" in members:
            return "arespond" in members
    return False


def plain_call(
    client: Any, request: ModelRequest
) -> tuple[Callable[..., Any], dict[str, Any]] | None:
    """The method and keywords for a request, or None if the client takes the request whole."""
    model = request.model
    if request.messages is not None:
        if is_own(client, "agent_step"):
            return None
        messages = [*request.messages]
        messages[0] = {"role": "user", "content": _after_system(request)}
        return client.agent_step, {"model": model, "messages": messages, "tools": [*request.tools]}
    if request.options and callable(getattr(client, "route", None)) and not is_own(client, "route"):
        options = [*request.options]
        return client.route, {"model": model, "prompt": _after_system(request), "options": options}
    if is_own(client, "complete"):
        return None
    return client.complete, {"model": model, "prompt": _after_system(request)}


def _after_system(request: ModelRequest) -> str:
    return f"{request.system}\n\n{request.prompt}" if request.system else request.prompt


def checked_turn(turn: Any) -> AgentTurn:
    """An agent's reply, with arguments that are JSON and that nothing else can change."""
    if not isinstance(turn, AgentTurn):
        raise TypeError(f"agent_step returned {type(turn).__name__}, not an AgentTurn")
    if not isinstance(turn.text, str | None):
        raise TypeError(f"the text of an AgentTurn is {type(turn.text).__name__}, not str")
    calls = tuple(
        ToolCall(call.id or "", call.name, _arguments(call.arguments))
        for call in turn.tool_calls or ()
    )
    return replace(turn, text=turn.text or "", tool_calls=calls)


def _arguments(given: object) -> Mapping[str, Any] | str:
    if isinstance(given, Mapping):
        copied: dict[str, Any] = plain(given)
        return copied
    return {} if given in (None, "", "null") else str(given)
