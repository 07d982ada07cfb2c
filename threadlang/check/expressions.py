"""Gives every expression a type."""

import math
from collections.abc import Collection, Mapping, Sequence
from itertools import islice, pairwise
from typing import NamedTuple, assert_never

from runtime_support.limits import MAX_INT, MAX_NESTING

from ..source import Span, quote
from ..source.diagnostics import too_deep
from ..syntax import nodes as n
from ..syntax.build import PRECEDENCE
from ..syntax.caret import CARET
from ..syntax.expressions import placeholder
from ..syntax.guesses import instead_of_function
from .bounds import check_literal
from .declarations import Declarations
from .fields import choices
from .functions import FUNCTIONS
from .holes import warn_of_unfilled
from .index import MemberKind
from .places import PlaceChecker, conversion
from .relations import (
    NUMBERS,
    UNKNOWN,
    comparable,
    describe,
    is_void,
    list_of,
    may_be_null,
    non_null,
    records_in,
)
from .types import FILE, Field, Labels, ListOf, Record, Scalar, Type, holds_file

_SCALARS = {
    str: Scalar.STRING,
    int: Scalar.INT,
    float: Scalar.FLOAT,
    bool: Scalar.BOOL,
    type(None): Scalar.NULL,
}


class Parameters(NamedTuple):
    """The names that a record, tool or workflow takes, and those that must be given."""

    kind: MemberKind
    owner: tuple[str, ...]
    types: Mapping[str, Type]
    required: Collection[str]


class ExpressionChecker(PlaceChecker):
    def __init__(self, program: n.Program, declared: Declarations, hints: dict[int, Type]) -> None:
        super().__init__(program, declared, hints)
        self.narrows_items = False
        """Whether a new list's items are not nullable where tests show that none is null."""
        self.could_narrow_items = False
        self._parameters: dict[object, Parameters] = {}

    def infer(self, node: n.Expr, depth: int = 0) -> Type:
        """`depth` counts the brackets that source text needs around `node`."""
        type_: Type
        match node:
            case _ if depth > MAX_NESTING:
                self.report.error(node.span, *too_deep("brackets"))
                type_ = UNKNOWN
            case n.Constant():
                type_ = self._constant(node)
            case n.StepRef():
                type_ = self.read_step(node)
            case n.Operation():
                type_ = self._operation(node, depth)
            case n.FieldAccess():
                type_ = self.fields(node, self.infer(node.value, _inside(".", node.value, depth)))
            case n.InputRef():
                type_ = self.read_input(node)
            case n.ContextRef():
                type_ = self.read_context(node)
            case n.Variable():
                type_ = self.read_variable(node)
            case n.Comparison():
                type_ = self._comparison(node, depth)
            case n.Negation(operand):
                # `!!x` needs no brackets, but a third `!` stays in the tree only within them.
                free = isinstance(operand, n.Negation) and not isinstance(
                    operand.operand, n.Negation
                )
                self.infer(operand, depth if free else _inside("!", operand, depth))
                self.require(operand, Scalar.BOOL, "the operand of `!`")
                type_ = Scalar.BOOL
            case n.Is(value):
                self.test(node, self.infer(value, _inside("is", value, depth)))
                type_ = Scalar.BOOL
            case n.FunctionCall():
                type_ = self._function_call(node, depth)
            case n.ListExpr(items):
                for item in items:
                    self.infer_item(item, depth + 1)
                item_type = self.unify(items, "the items of a list")
                type_ = self.declared.shallow(list_of(item_type), node.span)
            case n.RecordExpr(name, arguments):
                type_ = self.declared.record(name.text, name.span)
                takes = self.parameters(type_.fields, "field", type_.workflow, type_.name)
                self.arguments(name, arguments, None if type_ is UNKNOWN else takes, depth + 1)
                self._within_bounds(type_, arguments)
            case _:
                assert_never(node)
        self.types[id(node)] = type_
        if self.state.facts and isinstance(node, n.Variable | n.InputRef | n.StepRef):
            self.look_up(node, type_)
        return type_

    def infer_text(self, node: n.Expr, depth: int = 0) -> None:
        """For a value that is shown as text."""
        self._refuse_file(node, self.infer(node, depth))

    def _refuse_file(self, text: n.Expr, type_: Type) -> None:
        if holds_file(type_):
            what = "a file" if non_null(type_) is FILE else f"{describe(type_)} holds a file, and"
            hint = (
                "send it to a model with `attach`, as in `attach inputs.scan`; its `.name` is text"
            )
            self.report.error(text.span, f"{what} cannot be used as text", hint)

    def infer_kept(self, node: n.Expr, depth: int = 0) -> Type:
        """For a value that gives its type to a variable or the output. A tested union is narrow."""
        type_ = self.infer(node, depth)
        is_tested = len(records_in(self.narrowest(node))) < len(records_in(type_))
        return self.narrow(node) if is_tested else type_

    def infer_item(self, node: n.Expr, depth: int = 0) -> Type:
        """For an item of a new list."""
        type_ = self.infer_kept(node, depth)
        if self.narrowest(node) == type_:
            return type_
        self.could_narrow_items = True
        if self.narrows_items:
            self.require(node, self.narrowest(node), "an item")
        return self.types[id(node)]

    def _within_bounds(self, record: Record, arguments: Sequence[n.Argument]) -> None:
        for argument in arguments:
            name = argument.name.text
            if name in record.bounds and not self.misfit(argument.value, record.types[name]):
                check_literal(argument.value, name, record.bounds[name], self.report)

    def condition(self, node: n.Expr) -> None:
        self.infer(node)
        self.require(node, Scalar.BOOL, "a condition")

    def parameters(self, fields: Sequence[Field], kind: MemberKind, *owner: str) -> Parameters:
        if (kind, owner) not in self._parameters:
            needed = {f.name: None for f in fields if not (may_be_null(f.type) or is_void(f.type))}
            types = {field.name: field.type for field in fields}
            self._parameters[kind, owner] = Parameters(kind, owner, types, needed)
        return self._parameters[kind, owner]

    def arguments(
        self,
        owner: n.Name,
        arguments: Sequence[n.Argument],
        takes: Parameters | None,
        depth: int = 0,
    ) -> None:
        """`takes` is None where the owner is unknown, which has been reported."""
        for argument in arguments:
            self.infer(argument.value, depth)
        if takes is None:
            return
        report, kind, given = self.report, takes.kind, set()
        report.distinct((argument.name for argument in arguments), kind)
        for argument in arguments:
            name = argument.name.text
            if name in takes.types:
                self.index.use(kind, name, argument.name.span, *takes.owner)
            if report.unsure(owner.text):
                continue
            if name in takes.types:
                given.add(name)
                self.require(argument.value, takes.types[name], f"the {kind} {quote(name)}")
            else:
                if name == CARET:
                    written = {each.name.text for each in arguments}
                    left = {key: type_ for key, type_ in takes.types.items() if key not in written}
                    self.index.offered[kind] = left
                message = f"{quote(owner.text)} has no {kind} {quote(name)}"
                hint = choices(takes.types, kind)
                meant = report.misspelt(argument.name.span, message, name, takes.types, hint)
                given.add(meant or name)
        missing = [*islice((name for name in takes.required if name not in given), 5)]
        if missing and not report.unsure(owner.text):
            names = ", ".join(map(quote, missing))
            message = f"{quote(owner.text)} needs the {kind}{'s' * (len(missing) > 1)} {names}"
            report.error(owner.span, message, f"add `{missing[0][:60]} = ...`")

    # Kinds of expression

    def _constant(self, node: n.Constant) -> Type:
        value = node.value
        if isinstance(value, str):
            self.report.text(value, node.span)
            warn_of_unfilled(self, value, node.span)
        elif isinstance(value, float) and not math.isfinite(value):
            self.report.error(node.span, "this number is too large", "keep it below 1e308")
        elif isinstance(value, int) and not -MAX_INT - 1 <= value <= MAX_INT:
            hint = "write it as a float, or as a string"
            self.report.error(node.span, "this integer does not fit in 64 bits", hint)
        return _SCALARS[type(value)]

    def _operation(self, node: n.Operation, depth: int) -> Type:
        match node.operator:
            case "+":
                return self._joined_text(node, depth)
            case "&&" | "||":
                self._short_circuit(node, depth)
                for operand in node.operands:
                    self.require(operand, Scalar.BOOL, f"an operand of `{node.operator}`")
                return Scalar.BOOL
            case "??":
                types = self._short_circuit(node, depth)
                joined = self.joined(node.operands, types, "the operands of `??`")
                self.types[id(node)] = joined
                if self.misfit(node, joined) and not self.misfit(node, types[0]):
                    joined = self.types[id(node)] = types[0]  # As in `labels ?? ["low"]`.
                return joined if self.require(node, joined, "the `??`") else UNKNOWN
            case _:
                assert_never(node.operator)

    def _short_circuit(self, node: n.Operation, depth: int) -> list[Type]:
        """What each operand can give, in a chain that may stop at any of them."""
        certain, excused, facts = self.certain, self.excused, self.state.facts
        types = []
        for operand in node.operands:
            catches = node.operator == "??" and operand is not node.operands[-1]
            self.excused = excused or catches
            type_ = self.infer(operand, _inside(node.operator, operand, depth))
            types.append(non_null(type_) if catches else type_)
            self.certain = False
            if node.operator != "??":
                self.assume(operand, node.operator == "&&")
        self.state = self.state._replace(facts=facts)
        # Under an outer `??`, a skipped step in any operand abandons what follows as well.
        self.certain, self.excused = certain and not excused, excused
        return types

    def _joined_text(self, node: n.Operation, depth: int) -> Type:
        """Refuses a `+` that reads as arithmetic, or as making one list of two."""
        for operand in node.operands:
            self.infer_text(operand, _inside("+", operand, depth))
        type_: Type = Scalar.STRING
        for left, right in pairwise(node.operands):
            if left.span not in self.report.remarks.additions:
                continue
            first, second = non_null(self.types[id(left)]), non_null(self.types[id(right)])
            if first in NUMBERS and second in NUMBERS:
                fault = "add numbers"
                instead = "add them with `sum`, as in `sum([a, b])`"
            elif isinstance(first, ListOf) and isinstance(second, ListOf):
                fault = "combine lists"
                instead = "make one list with `flatten`, as in `flatten([a, b])`"
            else:
                continue
            hint = f'{instead}; for text, write `"""${{a}}${{b}}"""`'
            span = Span(left.span.start, right.span.end)
            self.report.error(span, f"`+` joins text, and does not {fault}", hint)
            type_ = UNKNOWN
        return type_

    def _comparison(self, node: n.Comparison, depth: int) -> Type:
        sides = node.left, node.right
        left, right = (self.infer(side, _inside(node.operator, side, depth)) for side in sides)
        match node.operator:
            case "==" | "!=":
                self._equality(node, left, right)
                self._note_label(*sides)
                self._note_label(*sides[::-1])
            case "<" | "<=" | ">" | ">=":
                for side in sides:
                    type_ = self.narrow(side)
                    if type_ not in NUMBERS and not is_void(type_):
                        message = f"`{node.operator}` orders numbers, but this is {describe(type_)}"
                        self.report.error(side.span, message, conversion(type_, Scalar.FLOAT))
                        break
            case _:
                assert_never(node.operator)
        return Scalar.BOOL

    def _note_label(self, read: n.Expr, literal: n.Expr) -> None:
        """Indexes a label that is compared with a step whose output may be other text too."""
        step = self.steps.get(read.name) if isinstance(read, n.StepRef) else None
        if step and isinstance(literal, n.Constant) and isinstance(literal.value, str):
            if literal.value in step.labels:
                self.index.use("label", literal.value, literal.span)
            elif literal.value == CARET:
                self.index.offered["label"] = dict.fromkeys(step.labels)

    def _equality(self, node: n.Comparison, left: Type, right: Type) -> None:
        for literal, other in ((node.right, left), (node.left, right)):
            if isinstance(literal, n.Constant | n.ListExpr):
                misfit = self.misfit(literal, other)
                outside = misfit and isinstance(non_null(misfit[1]), Labels)
                if not misfit or (outside and _is_string(misfit[0])):
                    self.require(literal, other, "the value compared")
                    return
        if not comparable(left, right):
            hint = "compare values of one type"
            if Scalar.NULL in (left, right):
                hint = 'only a type with `?` can be null; a skipped text step reads as `""`'
            message = f"{describe(left)} and {describe(right)} can never be equal"
            self.report.error(node.span, message, hint)

    def _function_call(self, node: n.FunctionCall, depth: int) -> Type:
        name, types = node.function, [self.infer(each, depth + 1) for each in node.arguments]
        if name not in FUNCTIONS:
            hint = f"{choices(FUNCTIONS, 'function')}; a record is made as `Name(field = value)`"
            instead = instead_of_function(name)
            if name in self.declared.tools:
                instead = f"call a tool in a step: `step name {{ tool {name[:60]} {{ ... }} }}`"
            known = () if instead else FUNCTIONS
            self.report.unknown(node.span, "function", name, known, instead or hint)
            return UNKNOWN
        function = FUNCTIONS[name]
        parameters = function.parameters
        if len(types) != len(parameters):
            message = f"`{name}` takes {len(parameters)} value{'s' * (len(parameters) > 1)}"
            hint = f"write `{name}({', '.join(each.name for each in parameters)})`"
            self.report.error(node.span, f"{message}, and this call has {len(types)}", hint)
            return UNKNOWN
        for parameter, argument, type_ in zip(parameters, node.arguments, types, strict=True):
            if not (parameter.null_is_empty or parameter.accepts(type_)):
                type_ = self.narrow(argument)
            given = non_null(type_) if parameter.null_is_empty else type_
            if not (is_void(type_) or parameter.accepts(given)):
                message = f"`{name}` takes {parameter.wanted}, but this is {describe(type_)}"
                self.report.error(argument.span, message, parameter.hint)
                return UNKNOWN
            if function.makes_text:
                self._refuse_file(argument, type_)
        if function.searches:
            self._sought(node.arguments[1], non_null(types[0]))
        return function.returns(*types)

    def _sought(self, node: n.Expr, within: Type) -> None:
        """What a function looks for must be able to equal an item, or be a part of a text."""
        if isinstance(within, ListOf):
            if not is_void(within.item):
                test = n.Comparison("==", placeholder(node.span), node, span=node.span)
                self._equality(test, within.item, self.types[id(node)])
        elif not is_void(within):
            self.require(node, Scalar.STRING, "what is looked for in a text")


def _is_string(node: n.Expr) -> bool:
    return isinstance(node, n.Constant) and isinstance(node.value, str)


def _inside(operator: str, operand: n.Expr, depth: int) -> int:
    """The bracket depth of an operand: one more if it binds no tighter than its operator."""
    match operand:
        case n.Constant() | n.FieldAccess() | n.StepRef() | n.InputRef() | n.Variable():
            return depth
        case n.ContextRef() | n.FunctionCall() | n.ListExpr() | n.RecordExpr():
            return depth
        case n.Operation() | n.Comparison():
            own: str = operand.operator
        case n.Is():
            own = "is"
        case n.Negation():
            own = "!"
        case _:
            assert_never(operand)
    return depth + (PRECEDENCE[own] <= PRECEDENCE[operator])
