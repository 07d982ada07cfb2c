"""A tool that is ready to be called, whichever form it came in."""

import inspect
from collections.abc import AsyncIterable, Callable, Mapping
from functools import cached_property, partial
from typing import Any

from ..contracts.samples import sample_json
from ..contracts.shapes import Mismatch
from ..contracts.values import compact, too_long
from ..errors import describe_error
from ..limits import MAX_TEXT_CHARS
from .arguments import Validator, for_function, for_mapping, require_object
from .calls import ToolRequest, ToolSpec
from .forms import EFFECTS, AdaptableTool, DeclaredTool, FunctionTool, Tool, is_tool
from .results import ResultReader, UnusableResult
from .signature import layers_of, signature_of


class InvalidArguments(ValueError):
    """Arguments do not fit the tool, which was not called."""


class BoundTool:
    """A `Tool` or a function, under the source's declaration if there is one."""

    def __init__(
        self,
        source: Tool | Callable[..., object],
        declared: DeclaredTool | None = None,
        name: str | None = None,
    ) -> None:
        self._declared = declared
        if declared and isinstance(source, AdaptableTool):
            source = source.under(declared)
        given: Any = source
        self._validator_under: Callable[[DeclaredTool | None], Validator]
        self._function: Callable[..., Any]
        self._own: ToolSpec
        """What the tool says of itself, whatever its parameters are."""
        described = True
        if isinstance(source, BoundTool):
            described = source._described
            self._declared = declared or source._declared
            self._function, self._validator_under = source._function, source._validator_under
            self._own = source.spec if source._declared else source._own
        elif is_tool(source):
            self._function = source.function if type(source) is FunctionTool else given.run
            self._own = given.spec
            self._validator_under = partial(for_mapping, self._own.parameters)
        else:
            layers = [*layers_of(source)]
            self._function, self._own = given, _own_spec(layers)
            described = bool(_marks(layers))
            self._validator_under = partial(for_function, signature_of(layers))
        self._described: bool = described or declared is not None
        """Whether anything says what its effects are: a declaration, a `ToolSpec` or a mark."""
        self.name: str = name or (declared or self._own).name
        self.call: Callable[[ToolRequest], Any] = self._call
        """Validates, calls and reads the result: text for a model, and else JSON of the declared
        type. That all happens in one place, since a cursor or a generator belongs to the thread
        and the call that made it. What it returns may have to be awaited."""
        function = self._function
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            self.call = self._call_async

    @cached_property
    def _validator(self) -> Validator:
        return self._validator_under(self._declared)

    @cached_property
    def spec(self) -> ToolSpec:
        """Of two claims about effects, the stronger counts."""
        own, declared, schema = self._own, self._declared, self._validator.schema
        if declared is None:
            return ToolSpec(self.name, own.description, schema, own.side_effects, own.idempotent)
        return ToolSpec(
            self.name,
            declared.doc or own.description,
            schema,
            side_effects=declared.writes or own.side_effects,
            idempotent=declared.idempotent and (own.idempotent or not own.side_effects),
        )

    @property
    def effect_free(self) -> bool:
        """Whether the tool is known to change nothing, so that a dry run may call it."""
        return self._described and not self.spec.side_effects

    @property
    def repeatable(self) -> bool:
        """Whether a durable run may repeat a call without asking."""
        return self.spec.idempotent or not self.spec.side_effects

    @property
    def left_out(self) -> str:
        """Why a dry run does not call the tool."""
        if self.spec.side_effects:
            return f"{self.name} has side effects, and was not called"
        return (
            f"{self.name} may have side effects, and was not called. If it has none, declare it in "
            f"the source (`tool {self.name}(...) -> ...`) or mark its function with "
            "@rt.tool(side_effects=False)"
        )

    def placeholder(self, request: ToolRequest) -> Any:
        """What stands for the result of `call` in a dry run."""
        if self._declared and self._declared.returns.annotation is not str:
            return self._result(sample_json(self._declared.returns.schema), request)
        return f"[dry-run] {self.left_out}"

    def run(self, arguments: Mapping[str, Any] | str, /) -> Any:
        """What the function itself returns for these JSON arguments."""
        args, kwargs = _validated(self._validator.read, arguments)
        return self._function(*args, **kwargs)

    def preview(self, arguments: Mapping[str, Any] | str, /) -> Mapping[str, Any]:
        """These arguments as the function would get them, in JSON, for a person to approve."""
        _validated(self._validator.read, arguments)
        shown: Mapping[str, Any] = _validated(self._validator.preview, arguments)
        return shown

    def _call(self, request: ToolRequest) -> Any:
        returned = self.run(request.arguments)
        if inspect.isawaitable(returned) or isinstance(returned, AsyncIterable):
            return self._awaited(returned, request)
        return self._result(returned, request)

    async def _call_async(self, request: ToolRequest) -> Any:
        return await self._awaited(self.run(request.arguments), request)

    async def _awaited(self, returned: Any, request: ToolRequest) -> Any:
        if inspect.isawaitable(returned):
            returned = await returned
        if isinstance(returned, AsyncIterable):
            try:
                returned = await ResultReader().read_stream(returned, self._wanted)
            except UnusableResult as error:
                return self._unusable(error, request)
        return self._result(returned, request)

    @property
    def _wanted(self) -> Any:
        return self._declared.returns.annotation if self._declared else None

    def _result(self, returned: object, request: ToolRequest) -> Any:
        try:
            result = ResultReader().read(returned, self._wanted)
            if self._declared:
                shape = self._declared.returns
                result = shape.plain(shape.convert(result))
            if not request.for_model or isinstance(result, str):
                return result
            if len(text := compact(result)) <= MAX_TEXT_CHARS:
                return text
            problem = UnusableResult(str(too_long("the result")))
        except UnusableResult as error:
            problem = error
        except Mismatch as error:
            problem = UnusableResult(f"its result is not of the declared type: {error}")
        except RecursionError:
            problem = UnusableResult("the result contains itself, or is nested too deeply")
        except Exception as error:
            if self.effect_free or inspect.isgenerator(returned):  # It is the tool's own error.
                raise
            problem = UnusableResult(f"reading its result failed: {describe_error(error)}")
        return self._unusable(problem, request)

    def _unusable(self, error: UnusableResult, request: ToolRequest) -> str:
        """A model that takes a finished write for a failed one would make it again."""
        if self.effect_free:
            raise error
        ran = "ran and was stopped partway" if error.unfinished else "ran to its end"
        if request.for_model and self.spec.side_effects:
            return f"The tool {ran}, so do not repeat this call. Its result is left out: {error}"
        raise UnusableResult(f"the tool {ran}, and any changes that it made stand, but {error}")


def _validated(read: Callable[[Mapping[str, Any]], Any], arguments: Mapping[str, Any] | str) -> Any:
    try:
        return read(require_object(arguments))
    except ValueError as error:
        raise InvalidArguments(str(error)) from None


def _marks(layers: list[Any]) -> list[tuple[bool, bool]]:
    return [mark for each in layers if isinstance(mark := getattr(each, EFFECTS, None), tuple)]


def _own_spec(layers: list[Any]) -> ToolSpec:
    """A function's name, docstring and effects, any of which a wrapper may hold or hide."""
    named = [each for each in layers if not isinstance(each, partial)]
    marks = _marks(layers)
    return ToolSpec(
        getattr(named[0], "__name__", type(named[0]).__name__),
        inspect.cleandoc(next((each.__doc__ for each in reversed(named) if each.__doc__), "")),
        {},
        side_effects=any(writes for writes, _ in marks),
        idempotent=all(repeats for _, repeats in marks),
    )
