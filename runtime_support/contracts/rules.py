"""What a reply must satisfy, how the model is told, and how a reply is judged.

The sentences here reach models, so they are protocol.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from ..errors import ContractError, LLMError
from .labels import LabelSet, explained, unusable_labels
from .reasoning import without_reasoning
from .shapes import Mismatch, Shape
from .values import compact

if TYPE_CHECKING:
    from .replies import ReplyType

_BEFORE_SCHEMA = "Reply with only a JSON value that fits this JSON schema: "


class Caller(Protocol):
    """What a rule needs of the run whose reply it judges."""

    async def matches(self, pattern: str, text: str) -> bool: ...

    async def use_tool(self, step: str, tool: str, arguments: Mapping[str, Any]) -> Any: ...


class CheckTool(Protocol):
    """What `check` needs of a tool's declaration."""

    name: str
    parameters: dict[str, Shape]


class Rule:
    """A rule of an `expect` block."""

    instruction = ""

    async def violation(self, ctx: Caller, step: str, output: Any) -> str | None:
        """What is wrong with the output, if anything."""
        return None


class OneOf(Rule):
    def __init__(self, *labels: str, means: Mapping[str, str] | None = None) -> None:
        self.labels = LabelSet(labels)
        self.instruction = (
            f"Reply with exactly one of: {', '.join(labels)}. "
            "Output only the label — no other text."
        )
        if means:
            self.instruction += f"\nWhat the labels mean:\n{explained(means)}"


def one_of_given(labels: Sequence[str]) -> OneOf:
    """The rule for a list that no compiler has seen, whose labels may be any text."""
    if fault := unusable_labels(labels):
        raise ContractError(f"the list for `one_of` {fault}, so no model was asked")
    rule = OneOf(*labels)
    if any("," in label or not label.isprintable() for label in labels):
        rule.instruction = OneOf(*map(compact, labels)).instruction
    return rule


class Matches(Rule):
    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self.instruction = f"Your entire reply must match this regular expression: {pattern}"

    async def violation(self, ctx: Caller, step: str, output: str) -> str | None:
        if await ctx.matches(self.pattern, output):
            return None
        return f"reply does not match the pattern: {self.pattern}"


class MaxChars(Rule):
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.instruction = f"Reply with at most {limit} characters."

    async def violation(self, ctx: Caller, step: str, output: str) -> str | None:
        if len(output) <= self.limit:
            return None
        return f"reply is {len(output)} characters; max_chars is {self.limit}"


class NonEmpty(Rule):
    instruction = "Your reply must not be empty."

    async def violation(self, ctx: Caller, step: str, output: str) -> str | None:
        return None if output else "reply is empty"


class Check(Rule):
    """A tool that gets the output as its first argument, and then `arguments`."""

    def __init__(self, tool: CheckTool, arguments: Mapping[str, object] | None = None) -> None:
        self.tool = tool
        self.arguments = arguments or {}

    async def violation(self, ctx: Caller, step: str, output: Any) -> str | None:
        shapes = self.tool.parameters
        values = {next(iter(shapes)): output, **self.arguments}
        given = {name: shapes[name].plain(value) for name, value in values.items()}
        verdict: str = await ctx.use_tool(step, self.tool.name, given)
        return verdict or None


class Contract:
    """The rules and the `returns` type of one step."""

    def __init__(self, rules: Sequence[Rule], returns: object, description: str = "") -> None:
        self._description = description
        self.rules = [rule for rule in rules if not isinstance(rule, Check)]
        self.shape = None if returns is None else Shape(returns)
        self.labels = next((rule.labels for rule in rules if isinstance(rule, OneOf)), None)
        self.patterns = [rule.pattern for rule in rules if isinstance(rule, Matches)]
        self.max_chars = next((rule.limit for rule in rules if isinstance(rule, MaxChars)), None)
        self.checks = [rule for rule in rules if isinstance(rule, Check)]

    def checking(self, tool: str, arguments: Mapping[str, object]) -> "Contract":
        """This contract, with the arguments that one execution gives a `check`."""
        _ = self.instructions  # Worked out here, so that the copies share it.
        given = copy(self)
        given.checks = [Check(c.tool, arguments) if c.tool.name == tool else c for c in self.checks]
        return given

    @cached_property
    def _type(self) -> "ReplyType | None":
        if self.shape is None:
            return None
        from .replies import ReplyType  # Loading it takes 5 ms, which untyped steps are spared.

        return ReplyType(self.shape, self._description)

    @property
    def schema(self) -> dict[str, Any] | None:
        """What both the prompt and the provider are told of a typed reply."""
        return self._type.schema if self._type else None

    @cached_property
    def instructions(self) -> str:
        """What follows the prompt."""
        lines = [rule.instruction for rule in self.rules if rule.instruction]
        if self.schema:
            lines.append(_BEFORE_SCHEMA + compact(self.schema))
        return "\n\n" + "\n".join(lines) if lines else ""

    async def judge(self, ctx: Caller, step: str, reply: str) -> tuple[Any, list[str]]:
        """The output that the reply stands for, and its violations."""
        violations = []
        try:
            output = self._type.read(reply) if self._type else without_reasoning(reply).strip()
        except (Mismatch, LLMError) as error:
            return None, [str(error)]
        if self.labels:
            label = self.labels.find(reply)
            if label is None:
                violations.append(f"reply is not one of: {', '.join(self.labels.labels)}")
            else:
                output = label
        for rule in self.rules:
            if problem := await rule.violation(ctx, step, output):
                violations.append(problem)
        if not violations:  # A tool sees only a value of the type it declares.
            for check in self.checks:
                if problem := await check.violation(ctx, step, output):
                    violations.append(problem)
        return output, violations

    def feedback(self, violations: Sequence[str], reply: str | None = None) -> str:
        """What a retry adds. With a type or a check it quotes `reply`, for the model to mend."""
        quoted = reply is not None and (self.shape or self.checks)
        return (f"Your previous reply was:\n{reply}\n\n" if quoted else "") + (
            f"Your previous reply violated the output contract: {'; '.join(violations)}. "
            "Reply again, satisfying every rule."
        )


def is_retry(prompt: str, first: str) -> bool:
    """Whether a prompt is `first` again, with the reasons for which a reply was rejected."""
    return without_schema(prompt).startswith(f"{without_schema(first)}\n\nYour previous reply ")


def without_schema(prompt: str) -> str:
    """What is left of a prompt if its schema, which 1.0 worded otherwise, is taken out."""
    first, *others = prompt.split(_BEFORE_SCHEMA)
    return first + "".join("".join(each.partition("\n")[1:]) for each in others)
