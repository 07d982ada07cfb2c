"""The built-in type `Message`: one turn of a conversation, in a form that no provider owns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class ToolUse:
    """A call that an assistant made. `arguments` is JSON, as text."""

    id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class Message:
    """What a user or an assistant said, or what a tool answered.

    Each of an assistant's `tool_calls` is followed by a `tool` message with its `tool_call_id`.
    `provider_state` is what the model that wrote a message needs back with it, as JSON text.
    """

    role: Literal["user", "assistant", "tool"]
    text: str
    tool_calls: list[ToolUse] | None = None
    tool_call_id: str | None = None
    provider_state: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.tool_calls, list):  # So that `Message(**json)` equals the original.
            given: list[object] = [*self.tool_calls]
            calls = [ToolUse(**each) if isinstance(each, Mapping) else each for each in given]
            object.__setattr__(self, "tool_calls", calls)
