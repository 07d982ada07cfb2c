"""The ways in which an application, or a source file, describes a tool."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, TypeGuard, TypeVar

from ..contracts.schemas import schema_of
from ..contracts.shapes import Shape
from ..contracts.values import tags_of
from .calls import ToolSpec

F = TypeVar("F", bound=Callable[..., Any])

EFFECTS = "__threadlang_effects__"


class Tool(Protocol):
    @property
    def spec(self) -> ToolSpec: ...

    def run(self, arguments: Mapping[str, Any], /) -> object: ...


def is_tool(value: object) -> TypeGuard[Tool]:
    return isinstance(getattr(value, "spec", None), ToolSpec)


@dataclass(frozen=True)
class FunctionTool:
    """A tool whose function, sync or async, takes the mapping of arguments."""

    spec: ToolSpec
    function: Callable[[Mapping[str, Any]], object]

    def run(self, arguments: Mapping[str, Any], /) -> object:
        return self.function(arguments)


def tool(*, side_effects: bool, idempotent: bool = False) -> Callable[[F], F]:
    """Say of a plain function whether it changes something, and whether repeating it is safe."""

    def mark(function: F) -> F:
        marked = getattr(function, "__func__", function)  # In a method, static or class too.
        setattr(marked, EFFECTS, (side_effects, idempotent or not side_effects))
        return function

    return mark


class DeclaredTool:
    """A `tool` declaration. `method` and `keywords` give Python's names where they differ."""

    def __init__(
        self,
        name: str,
        parameters: Mapping[str, object],
        *,
        returns: object,
        doc: str = "",
        writes: bool = False,
        idempotent: bool = False,
        method: str | None = None,
        keywords: Mapping[str, str] | None = None,
    ) -> None:
        self.name = name
        self.parameters = {key: Shape(value) for key, value in parameters.items()}
        self.tags = tags_of(dict(parameters))
        self.returns = Shape(returns)
        self.doc = doc
        self.writes = writes
        self.idempotent = idempotent or not writes
        self.method = method or name
        self.keywords = keywords or {}

    @cached_property
    def spec(self) -> ToolSpec:
        schema = schema_of({key: shape.annotation for key, shape in self.parameters.items()})
        return ToolSpec(self.name, self.doc, schema, self.writes, self.idempotent)


class AdaptableTool(ABC):
    """A `Tool` that must know its declaration, to translate arguments and results."""

    spec: ToolSpec

    @abstractmethod
    def run(self, arguments: Mapping[str, Any], /) -> object: ...

    @abstractmethod
    def under(self, declared: DeclaredTool) -> Tool: ...
