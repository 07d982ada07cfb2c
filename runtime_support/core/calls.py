"""What passes between a run and its model client, or a person."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, Literal, Protocol, get_args

from ..contracts.files import File
from ..tools.calls import ToolSpec
from ..trace import Usage

Message = Mapping[str, Any]
"""`{role: "user", content}`, `{role: "assistant", text, tool_calls}` (with `provider_state` when
the turn had one) or `{role: "tool", tool_call_id, content}`."""


@dataclass(frozen=True)
class ToolCall:
    """A model's request to run a tool. Arguments that were not a JSON object stay text."""

    id: str
    name: str
    arguments: Mapping[str, Any] | str = field(default_factory=dict)


@dataclass(slots=True)
class AgentTurn:
    """One reply of a model.

    `provider_state` is JSON that the provider needs back with this turn, such as thinking blocks.
    """

    text: str
    tool_calls: Sequence[ToolCall] = ()
    usage: Usage | None = None
    provider_state: Any = None
    made_up: bool = field(default=False, compare=False)
    """Set by `DryRunClient`, so that a run knows such a reply through any wrapper."""


def assistant_turn(reply: AgentTurn, calls: Sequence[ToolCall] = ()) -> Message:
    message = {"role": "assistant", "text": reply.text, "tool_calls": calls}
    if reply.provider_state is not None:
        message["provider_state"] = reply.provider_state
    return message


class TokenSink(Protocol):
    """Takes the text of a reply as it is generated."""

    def write(self, text: str, /) -> None: ...

    def withdraw(self) -> None:
        """Take back everything written so far, because the call starts again."""


@dataclass(slots=True, kw_only=True)
class ModelSettings:
    """What a source may say of how a model is called. None leaves it to the client."""

    max_tokens: int | None = None
    temperature: float | None = None
    reasoning: str | None = None
    timeout: float | None = None
    """In seconds, in place of the client's own."""

    def stated(self) -> "dict[SettingName, Any]":
        if _values(self) == _UNSET:  # Each call of a plain client asks, and most have none.
            return {}
        return {name: value for name in SETTINGS if (value := getattr(self, name)) is not None}


SettingName = Literal["max_tokens", "temperature", "reasoning", "timeout"]
"""The fields of `ModelSettings`. Add one here, and mypy names the code that must learn of it."""
SETTINGS: tuple[SettingName, ...] = get_args(SettingName)
_values, _UNSET = attrgetter(*SETTINGS), (None,) * len(SETTINGS)
StatedSettings = dict[str, Any]
"""Some of the fields of `ModelSettings`, by name."""


@dataclass(slots=True)
class ModelRequest(ModelSettings):
    """One model call. It goes on from `messages` if it has them, and else asks `prompt`."""

    model: str
    prompt: str = ""
    step: str = ""
    site: str = ""
    system: str | None = None
    options: Sequence[str] | None = None
    """The labels of a route or `one_of`."""
    schema: Mapping[str, Any] | None = None
    """The JSON schema of a typed reply. Its root may be of any type."""
    patterns: Sequence[str] = ()
    max_chars: int | None = None
    messages: Sequence[Message] | None = None
    tools: Sequence[ToolSpec] = ()
    stream: TokenSink | None = None
    provider: str | None = None
    """The provider that the model's declaration names."""
    fallbacks: int = 0
    """How many more models the step can ask if this one fails."""
    files: Sequence[File] = ()
    """What the step attaches to `prompt`."""
    history: Sequence[Message] | None = None
    """The turns before the prompt, if the step has a `history`. A client finds them at the start
    of `messages` too. Until then they are apart, so that nothing counts them as the step's own."""
    shared: Sequence[int] = field(default=(), compare=False, repr=False)
    """The length of each start of `system + prompt` that other calls are expected to send too."""


@dataclass(frozen=True)
class Question:
    """What a person is asked, as an `answerer` or an `approver` gets it. Its values are JSON."""

    question: str
    step: str
    site: str
    run_id: str | None
    schema: Mapping[str, Any] = field(default_factory=lambda: {**YES_OR_NO}, hash=False)
    """The JSON schema of the answer."""
    default: Any = field(default=None, hash=False)
    """What a form starts with, if not None."""
    tool: str | None = None
    """The tool whose call waits, with `arguments`."""
    arguments: Mapping[str, Any] | None = field(default=None, hash=False)
    is_approval: bool = True
    """False for an `ask`, whatever its type."""

    @property
    def details(self) -> dict[str, Any]:
        """What is stored and traced beside the text. An answer holds only while both stay."""
        if self.tool is not None:
            return {"tool": self.tool, "arguments": self.arguments}
        return {} if self.is_approval else {"schema": self.schema, "default": self.default}


ApprovalRequest = Question
YES_OR_NO: Mapping[str, Any] = {"type": "boolean"}
