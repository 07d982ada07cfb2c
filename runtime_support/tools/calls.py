"""What passes between a run and a tool."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple


@dataclass(frozen=True)
class ToolSpec:
    """A tool as a model sees it. `parameters` is the JSON schema of its arguments."""

    name: str
    description: str
    parameters: Mapping[str, Any]
    side_effects: bool = False
    idempotent: bool = True


@dataclass(slots=True)
class ToolRequest:
    """One tool call. `number` counts the calls that its site made before it."""

    tool: str
    arguments: Mapping[str, Any] | str
    step: str
    site: str
    number: int = 0
    for_model: bool = False
    """Whether a model asked, and so gets text back, a failure included."""


class OutcomeUnknown(Exception):
    """A call was sent and no answer came, so it may or may not have taken effect."""


class ToolResult(NamedTuple):
    value: Any
    """Text if a model asked, and else JSON of the declared type."""
    failed: bool | None = False
    """Whether `value` tells a model of a failure. What version 1.0 kept does not say."""
    skipped: bool = False
    """Whether `value` is a placeholder, because a dry run left the tool out."""
