"""Finding a workflow's tools in what the application passed."""

from collections.abc import Callable, Mapping
from types import FunctionType, ModuleType
from typing import Any

from ..errors import SetupError, describe_error
from .bound import BoundTool
from .builtin import BUILT_IN
from .forms import DeclaredTool, Tool, is_tool


class ToolRegistry:
    """Tools by name."""

    with_built_ins = False
    """Whether a run has `echo` and `calculator` without their being registered."""

    def __init__(self) -> None:
        self._tools: dict[str, Tool] = {}

    def register(self, tool: Tool | Callable[..., object]) -> None:
        """Add a `Tool`, or a typed function under its own name."""
        bound = BoundTool(tool)
        if bound.name in self._tools:
            raise ValueError(f"a tool named '{bound.name}' is registered already")
        self._tools[bound.name] = tool if is_tool(tool) else bound

    def has(self, name: str) -> bool:
        return name in self._tools

    def get(self, name: str) -> Tool:
        return self._tools[name]

    def names(self) -> list[str]:
        return [*self._tools]

    def why_missing(self) -> str:
        """What may help somebody who expected a tool here."""
        return ""

    def __str__(self) -> str:
        return "a ToolRegistry"


def default_registry() -> ToolRegistry:
    """A new registry with `echo` and `calculator`."""
    registry = ToolRegistry()
    for tool in BUILT_IN.values():
        registry.register(tool)
    return registry


def bind(needed: Mapping[str, DeclaredTool | None], source: object) -> dict[str, BoundTool]:
    """Each needed tool, from a registry, a module, a mapping, an object, or a list of any."""
    sources = _sources(source)
    registries = [each for each in sources if isinstance(each, ToolRegistry)]
    bound, missing = {}, []
    for name, declared in needed.items():
        try:
            tool = _find_once(sources, name, declared)
            if tool is None and all(each.with_built_ins for each in registries):
                tool = BUILT_IN.get(name)
            if tool is None:
                missing.append(name)
            else:
                bound[name] = BoundTool(tool, declared, name)
                _ = bound[name].spec  # Read the hints now, before anything is paid for.
        except (TypeError, NameError, ValueError) as error:
            trouble = (
                "does not fit its declaration" if declared else "has hints that give no schema"
            )
            raise SetupError(f"tool '{name}' {trouble}: {describe_error(error)}") from error
    if missing:
        advice = "; ".join(filter(None, (each.why_missing() for each in registries)))
        for each in sources:
            if isinstance(each, ModuleType) and hasattr(each, missing[0]):
                advice = f"list them in {each.__name__}.__all__ to offer them"
        raise SetupError(
            f"the workflow needs tools that were not given: {', '.join(missing)}; "
            + (advice or "pass them with tools=, --tools or --mcp")
        )
    return bound


def _sources(source: object) -> list[object]:
    """The places to look in. The single tools of a list are one place."""
    if not isinstance(source, list | tuple):
        return [source]
    single: dict[str, object] = {}
    sources: list[object] = [single]
    for each in source:
        if callable(each) or is_tool(each):
            single[BoundTool(each).name] = each
        else:
            sources += _sources(each)
    return sources


def _find_once(sources: list[object], name: str, declared: DeclaredTool | None) -> Any:
    found = []
    for source in sources:
        tool = _find(source, name)
        if tool is None and declared:
            tool = _find(source, declared.method)
        if tool is not None:
            found.append((source, tool))
    if len(found) > 1:
        places = [str(s) if isinstance(s, ToolRegistry) else "your own tools" for s, _ in found]
        raise SetupError(
            f"the tool '{name}' is given more than once, by {' and by '.join(places)}: "
            "rename one, or leave it out"
        )
    return found[0][1] if found else None


def _find(source: Any, name: str) -> Any:
    if isinstance(source, ToolRegistry):
        return source.get(name) if source.has(name) else None
    found: Any = source.get(name) if isinstance(source, Mapping) else None
    if isinstance(source, ModuleType):
        found = vars(source).get(name)
        if hasattr(source, "__all__"):
            offered = name in source.__all__
        else:
            offered = name[0] != "_" and getattr(found, "__module__", "") == source.__name__
        found = found if offered else None
    elif name[0] != "_" and not isinstance(source, Mapping | None):
        found = getattr(source, name, None)
        if isinstance(source, type) and _needs_instance(found):
            raise SetupError(f"tools is the class {source.__name__}: pass an instance of it")
    if isinstance(found, BoundTool) or is_tool(found):
        return found
    return found if callable(found) and not isinstance(found, type) else None


def _needs_instance(found: object) -> bool:
    return isinstance(found, FunctionType) and found.__code__.co_varnames[:1] == ("self",)
