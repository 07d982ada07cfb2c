"""Finding a workflow's tools in what the application passed, and checking each call of them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from types import FunctionType, ModuleType
from typing import Any

import msgspec

from .builtin_tools import BUILT_IN
from .calls import ToolSpec
from .errors import SetupError, describe
from .limits import MAX_TEXT_CHARS
from .shapes import Mismatch
from .tools import DeclaredTool, FunctionTool, Tool, ToolRegistry, is_tool
from .typed_tools import Arguments, TypedTool
from .values import compact, plain, too_long


class InvalidArguments(ValueError):
    """Arguments do not fit the tool, which was not called."""


class BoundTool:
    """The application's tool, under the source's declaration if there is one."""

    def __init__(self, tool: Tool, declared: DeclaredTool | None) -> None:
        self._tool = tool
        self._declared = declared
        self.function: Callable[..., Any] = (
            tool.function if type(tool) in (TypedTool, FunctionTool) else tool.run  # type: ignore[attr-defined]
        )
        self.spec = tool.spec if declared is None else self._under(declared)

    def _under(self, declared: DeclaredTool) -> ToolSpec:
        """The declared spec, with the stronger effects of the two."""
        tool = self._tool
        if isinstance(tool, TypedTool):
            keywords = [declared.keywords.get(name, name) for name in declared.parameters]
            tool.signature.require(keywords)
            doc, (writes, idempotent) = tool.doc, tool.effects
        else:
            doc, writes, idempotent = (
                tool.spec.description,
                tool.spec.side_effects,
                tool.spec.idempotent,
            )
        return replace(
            declared.spec,
            description=declared.doc or doc,
            side_effects=declared.writes or bool(writes),
            idempotent=declared.idempotent and (idempotent or not writes),
        )

    @property
    def effect_free(self) -> bool:
        """Whether the tool is known to change nothing, so that a dry run may call it."""
        return self.spec.side_effects is False

    @property
    def left_out(self) -> str:
        """Why a dry run does not call the tool."""
        name = self.spec.name
        if self.spec.side_effects:
            return f"{name} has side effects, and was not called"
        return (
            f"{name} may have side effects, and was not called. If it has none, declare it in the "
            f"source (`tool {name}(...) -> ...`), mark its function with "
            "@rt.tool(side_effects=False), or give its ToolSpec side_effects=False"
        )

    def arguments(self, given: Mapping[str, Any] | str) -> Arguments:
        """What to call `function` with."""
        tool, declared = self._tool, self._declared
        try:
            if isinstance(given, str):
                raise ValueError(f"the arguments must be a JSON object, not {given[:200]!r}")
            if declared:
                values = _declared_arguments(declared, given)
                if not isinstance(tool, TypedTool):
                    return (plain(values),), {}
                return _for_function(tool, declared, values)
            if isinstance(tool, TypedTool):
                return tool.signature.checked(plain(given))
            if problem := next(self._validator.iter_errors(given), None):
                raise ValueError(f"{problem.message} - at `{problem.json_path}`")
            return (plain(given),), {}
        except ValueError as error:
            raise InvalidArguments(str(error)) from None

    @cached_property
    def _validator(self) -> Any:
        from jsonschema import Draft202012Validator
        from referencing import Registry

        # With an empty registry, a `$ref` to a URL is an error and never a download.
        return Draft202012Validator(self.spec.parameters, registry=Registry())

    def placeholder(self) -> object:
        """What stands for the result in a dry run."""
        from .clients.samples import sample_json

        if self._declared and self._declared.returns.annotation is not str:
            return sample_json(self._declared.returns.schema)
        return f"[dry-run] {self.left_out}"

    def as_json(self, result: object) -> object:
        assert self._declared
        try:
            return plain(self._declared.returns.convert(result))
        except Mismatch as error:
            raise TypeError(f"its result is not of the declared type: {error}") from None

    def as_text(self, result: object) -> str:
        if self._declared:
            result = self.as_json(result)
        if not isinstance(result, str):
            result = msgspec.to_builtins(plain(result), enc_hook=str, str_keys=True)
        text = result if isinstance(result, str) else compact(result)
        if len(text) > MAX_TEXT_CHARS:
            raise too_long("the result")
        return text


def _declared_arguments(declared: DeclaredTool, given: Mapping[str, Any]) -> dict[str, Any]:
    for name in given.keys() - declared.parameters.keys():
        raise ValueError(f"there is no parameter `{name}`")
    return {
        name: shape.convert(given.get(name), f"$.{name}")
        for name, shape in declared.parameters.items()
    }


def _for_function(tool: TypedTool, declared: DeclaredTool, values: dict[str, Any]) -> Arguments:
    passed = {}
    for name, value in values.items():
        keyword = declared.keywords.get(name, name)
        if not isinstance(value, str | float | int | None):
            value = tool.signature.adapted(keyword, value, declared.parameters[name].annotation)
        passed[keyword] = value
    return tool.signature.arranged(passed)


def bind(needed: Mapping[str, DeclaredTool | None], source: object) -> dict[str, BoundTool]:
    """Each needed tool, from a registry, a module, a mapping, a list or an object."""
    if isinstance(source, list | tuple):
        source = {
            (each.spec.name if is_tool(each) else TypedTool(each).name): each for each in source
        }
    bound, missing = {}, []
    for name, declared in needed.items():
        try:
            tool = _find(source, name) or (_find(source, declared.method) if declared else None)
            if tool is None and name in BUILT_IN and not isinstance(source, ToolRegistry):
                tool = TypedTool(BUILT_IN[name])
            if tool is None:
                missing.append(name)
            else:
                bound[name] = BoundTool(tool, declared)
        except (TypeError, NameError, ValueError) as error:
            trouble = (
                "does not fit its declaration" if declared else "has hints that give no schema"
            )
            raise SetupError(f"tool '{name}' {trouble}: {describe(error)}") from error
    if missing:
        advice = "pass them with tools= or --tools"
        if isinstance(source, ModuleType) and hasattr(source, missing[0]):
            advice = f"list them in {source.__name__}.__all__ to offer them"
        raise SetupError(
            f"the workflow needs tools that were not given: {', '.join(missing)}; {advice}"
        )
    return bound


def _find(source: Any, name: str) -> Tool | None:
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
    if is_tool(found):
        tool: Tool = found
        return tool
    return TypedTool(found, name) if callable(found) and not isinstance(found, type) else None


def _needs_instance(found: object) -> bool:
    return isinstance(found, FunctionType) and found.__code__.co_varnames[:1] == ("self",)
