"""Making a `ModelClient` of whatever an application passes as its client.

This is the only code that looks at what a client has. A run then uses `respond`, `arespond` and
the declared flags alone.
"""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..contracts.values import plain
from ..errors import LLMError
from ..prices import add_usage
from .attachments import FileLimits
from .calling import call_async, settled
from .calls import AgentTurn, ModelRequest, ToolCall
from .client import PLAIN_CALL, ModelClient, PlainCall
from .routing import Router

_PLAIN_METHODS = ("complete", "route", "agent_step")
_DATA = frozenset({str, bytes, int, float, bool, list, tuple, dict, type(None)})


def as_model_client(client: Any) -> ModelClient:
    """The client itself, if `respond` and `arespond` are all there is to it."""
    kind = type(client)
    if (
        ModelClient in kind.__mro__
        and kind.complete is ModelClient.complete
        and kind.route is ModelClient.route
        and kind.agent_step is ModelClient.agent_step
        and (kind.arespond is ModelClient.arespond or _has_own_arespond(client))
        and not ((own := client.__dict__) and (own.keys() & _PLAIN_METHODS or _dry_inside(client)))
    ):
        adapted: ModelClient = client
        return adapted
    if not hasattr(client, "complete") and isinstance(client, Mapping):
        return Router(client, as_model_client)
    return Adapter(client)


def unwrapped(client: ModelClient) -> object:
    """What the application passed."""
    return client.inner if isinstance(client, Adapter) else client


class Adapter(ModelClient):
    """A plain client, or a `ModelClient` in which a subclass or a mock has replaced a method."""

    def __init__(self, client: Any) -> None:
        self.inner = client
        self._responds = ModelClient in type(client).__mro__
        flags = _dry_inside(client) or client
        self.dry_run = getattr(flags, "dry_run", False) is True
        self.skips_effects = getattr(flags, "skips_effects", False) is True
        self.concurrent = getattr(client, "concurrent", False) is True

    @property
    def file_limits(self) -> FileLimits | None:  # type: ignore[override]
        """Plain methods have no place for files, so those of the client that they hand on to."""
        return client.file_limits if (client := self._handed_to()) else None

    def _handed_to(self) -> ModelClient | None:
        held = getattr(self.inner, "__dict__", {}).values()
        clients = (getattr(each, "__self__", each) for each in (self.inner, *held))
        return next((each for each in clients if isinstance(each, ModelClient)), None)

    def refusal(self, request: ModelRequest) -> str | None:
        """A plain method gets the settings that it names, and may hand the others on."""
        call = PlainCall(self.inner, request)
        name = self._method(call)[0]
        if name and not call.unsent:
            return None
        return client.refusal(request) if (client := self._handed_to()) else _unsent(call, name)

    def respond(self, request: ModelRequest) -> AgentTurn:
        call = PlainCall(self.inner, request)
        name, keywords = self._method(call)
        if not name:
            turn: AgentTurn = settled(self.inner.respond(request))
            return turn
        token = PLAIN_CALL.set(call)
        try:
            return _as_turn(call, name, settled(getattr(self.inner, name)(**keywords)))
        finally:
            PLAIN_CALL.reset(token)

    async def arespond(self, request: ModelRequest) -> AgentTurn:
        call = PlainCall(self.inner, request)
        name, keywords = self._method(call)
        if not name:
            native = _has_own_arespond(self.inner)
            turn: AgentTurn = await (
                self.inner.arespond(request) if native else call_async(self.inner.respond, request)
            )
            return turn
        token = PLAIN_CALL.set(call)
        try:
            return _as_turn(call, name, await call_async(getattr(self.inner, name), **keywords))
        finally:
            PLAIN_CALL.reset(token)

    def _method(self, call: PlainCall) -> tuple[str, dict[str, Any]]:
        """The plain method for a request and its keywords, or no name if `respond` takes it."""
        request = call.request
        keywords: dict[str, Any] = {"model": request.model, "prompt": call.prompt}
        name = "complete"
        if request.messages is not None:
            messages = [*request.messages]
            at = len(request.history or ())
            messages[at : at + 1] = [{"role": "user", "content": call.prompt}]
            name = "agent_step"
            keywords = {"model": request.model, "messages": messages, "tools": [*request.tools]}
        elif (
            request.options
            and callable(getattr(self.inner, "route", None))
            and not self._inherits("route")
        ):
            name, keywords["options"] = "route", [*request.options]
        if self._responds and self._inherits(name):
            return "", keywords
        if stated := request.stated():
            named = _parameters(getattr(self.inner, name))
            keywords |= {key: value for key, value in stated.items() if key in named}
            call.unsent = [key for key in stated if key not in named]
        return name, keywords

    def _inherits(self, method: str) -> bool:
        found = getattr(getattr(self.inner, method), "__func__", None)
        return self._responds and found is getattr(ModelClient, method)


def _parameters(method: Any) -> Mapping[str, object]:
    try:
        return inspect.signature(method).parameters
    except (TypeError, ValueError):
        return {}


def _unsent(call: PlainCall, method: str) -> str:
    names = " or ".join(f"`{name}`" for name in call.unsent)
    return (
        f"{type(call.client).__name__}.{method}() does not take {names}; give it a parameter of "
        "that name, or subclass ModelClient and write respond(request)"
    )


def _has_own_arespond(client: ModelClient) -> bool:
    """Whether `arespond` stands for `respond`, which a subclass or a mock may have replaced."""
    for owner in (client, *type(client).__mro__):
        members = owner.__dict__
        if "arespond" in members or "respond" in members:
            return "arespond" in members
    return False


def _dry_inside(client: object, depth: int = 3) -> ModelClient | None:
    """The dry client that a wrapper holds, unless it holds a real one too or says what it is."""
    own = getattr(client, "__dict__", {})
    found = None
    for value in own.values():
        if type(value) in _DATA:
            continue
        value = getattr(value, "__self__", value) if callable(value) else value
        is_client = ModelClient in type(value).__mro__
        if is_client and value.dry_run:
            found = found or value
        elif depth and (is_client or hasattr(type(value), "complete")):
            if not (inner := _dry_inside(value, depth - 1)):
                return None
            found = found or inner
    owners = (client, *type(client).__mro__) if found else ()
    says = any("dry_run" in vars(each) for each in owners if each is not ModelClient)
    return None if says else found


def _as_turn(call: PlainCall, method: str, reply: Any) -> AgentTurn:
    if method == "agent_step":
        turn = checked_turn(reply)
    elif isinstance(reply, str):
        turn = AgentTurn(reply if type(reply) is str else str.__str__(reply))
    else:
        raise TypeError(f"the client's {method}() returned {type(reply).__name__}, not str")
    if call.inner_turns:
        turn.made_up = any(each.made_up for each in call.inner_turns)
        turn.usage = turn.usage or add_usage(*[each.usage for each in call.inner_turns])
    elif call.request.files:
        who = f"{type(call.client).__name__}.{method}()"
        raise LLMError(f"{who} answered without the attached files", shared=True)
    elif call.unsent and call.unsent != ["max_tokens"]:  # It did not hand the call on after all.
        raise LLMError(_unsent(call, method), shared=True)
    return turn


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
