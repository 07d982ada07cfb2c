"""Values as Python expressions."""

import re
from collections.abc import Mapping
from enum import IntEnum
from itertools import groupby, takewhile
from typing import NamedTuple, assert_never

from ..check import types as t
from ..check.functions import FUNCTIONS
from ..check.narrowing import Case, cases
from ..check.relations import may_be_null, non_null, records_in
from ..execir import values as v
from ..execir.lower import NEXT
from ..execir.nodes import step_name
from . import literals, narrowing
from .scope import Scope

_MOST_UNCHECKED_PARTS = 8
"""An f-string is measured only once it is built, so it may join only a few texts of any size."""
_REPEATABLE = re.compile(r'\w+(\["\w+"\])?(\.\w+)*')
_PLACEHOLDER = re.compile(r'[\w.()]+(\["\w+"\][\w.)]*)?')


class Binding(IntEnum):
    """How tightly an expression holds together."""

    CONDITIONAL = 1
    OR = 2
    AND = 3
    NOT = 4
    COMPARISON = 5
    ATOM = 6


class Code(NamedTuple):
    text: str
    binding: Binding = Binding.ATOM
    if_true: narrowing.Facts = frozenset()
    if_false: narrowing.Facts = frozenset()
    """What mypy learns from it as a condition."""

    def within(self, binding: Binding) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


class Expressions:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.names = scope.names

    def of(self, value: v.Value, expected: t.Type | None = None) -> str:
        return self._code(value, expected).text

    def condition(self, value: v.Value) -> Code:
        return self._code(value)

    def prompt(self, value: v.Value) -> str:
        """An argument of a call, which is about to check the text's length."""
        assert isinstance(value, v.Join)
        return self._join(value, checked_later=True).text

    def _code(self, value: v.Value, expected: t.Type | None = None) -> Code:
        match value:
            case v.Lit(constant):
                is_text = isinstance(constant, str)
                return Code(literals.text([str(constant)]) if is_text else repr(constant))
            case v.Ref() | v.Field():
                guards, code = self._path(value)
                return _conditional(self._widened(code, value.type, expected), guards, Code("None"))
            case v.Messages(output):
                self.scope.fallible |= not self.scope.has_run(output.path[0])
                return Code(f"ctx.messages({self.names.steps[step_name(output.path[0])]})")
            case v.Narrowed():
                return self._widened(self._narrowed(value), value.type, expected)
            case v.Is(inner, tested):
                subject, passing = self._code(inner), cases(tested)
                held = _excluding(subject, cases(inner.type) - passing)
                text = f"isinstance({subject.text}, {self.names.annotation(tested)})"
                return Code(text, Binding.ATOM, held, _excluding(subject, passing))
            case v.Tagged(inner):
                return Code(f"rt.tagged({self.of(inner)})")
            case v.Not(inner):
                return _negated(self._code(inner))
            case v.BinOp("??", x, y):
                return self._first_present(x, y, expected or value.type)
            case v.BinOp("&&" | "||"):
                return self._connective(value)
            case v.BinOp():
                return self._comparison(value)
            case v.IfRan():
                return self._if_ran(value, expected)
            case v.Join():
                return self._join(value, checked_later=False)
            case v.Call():
                return self._call(value)
            case v.ListOf(items):
                wanted = non_null(expected or value.type)
                item = wanted.item if isinstance(wanted, t.ListOf) else None
                return Code(f"[{', '.join(self.of(each, item) for each in items)}]")
            case v.RecordOf(record, fields):
                made = self._record(record, fields)
                self.scope.fallible |= value.has_bounds
                return Code(f"rt.within_bounds({made.text})") if value.has_bounds else made
        assert_never(value)

    def _narrowed(self, value: v.Narrowed) -> Code:
        """The value as it stands if mypy has seen the test, and else with a check that tells it."""
        scope, path = self.scope, narrowing.path_of(value)
        if scope.is_step and scope.caller and scope.caller.sure and path:
            passed = Expressions(scope.caller)._narrowed(value)
            if _REPEATABLE.fullmatch(passed.text):
                name = self.names.local(path.rpartition(".")[2], (passed.text, value.type))
                return Code(scope.parameter(name, value.type, passed.text))
        code, excluded = self._code(value.value), cases(value.value.type) - cases(value.type)
        unseen = {case for case in excluded if (code.text, case) not in scope.sure}
        if not unseen:
            return code
        if unseen == {None}:
            return Code(f"rt.present({code.text})")
        *others, last = map(self.names.annotation, records_in(value.type))
        if not (others or may_be_null(value.type)):
            return Code(f"rt.narrow({code.text}, {last})")
        found = scope.temporary("found")
        first = f"({found} := {code.text})"
        tests = [f"isinstance({first}, {' | '.join(others)})"] if others else []
        test = " or ".join(
            tests + [f"{found if others else first} is None"] * may_be_null(value.type)
        )
        return Code(f"{found} if {test} else rt.narrow({found}, {last})", Binding.CONDITIONAL)

    def _call(self, call: v.Call) -> Code:
        function = FUNCTIONS[call.function]
        self.scope.fallible |= function.may_fail
        arguments = [
            f"{self._code(each).within(Binding.OR)} or ()"
            if parameter.null_is_empty and function.is_pythons and may_be_null(each.type)
            else self.of(each)
            for parameter, each in zip(function.parameters, call.arguments, strict=True)
        ]
        return Code(f"{function.python}({', '.join(arguments)})")

    def _record(self, record: t.Record, fields: Mapping[str, v.Value]) -> Code:
        attributes = self.names.attributes(record)
        given = {name: self.of(item, record.types[name]) for name, item in fields.items()}
        for name, _ in takewhile(lambda pair: not pair[1].defaults_to_none, attributes.items()):
            given.setdefault(name, "None")
        arguments = [
            f"{attributes[name].name}={code}"
            for name, code in given.items()
            if not (attributes[name].defaults_to_none and code == "None")
        ]
        return Code(f"{self.names.annotation(record)}({', '.join(arguments)})")

    def _widened(self, code: Code, actual: t.Type, expected: t.Type | None) -> Code:
        """To mypy a list of labels is no list of strings, but a copy of it is."""
        have, want = non_null(actual), expected and non_null(expected)
        if isinstance(have, t.ListOf) and isinstance(want, t.ListOf) and have != want:
            return Code(f"[*{code.within(Binding.ATOM)}]")
        return code

    def _path(self, value: v.Value, *, present: bool = False) -> tuple[list[str], Code]:
        """The tests that nothing on the way to a value is null, and the value once they pass."""
        guards: list[str] = []
        type_ = value.type
        if isinstance(value, v.Field):
            record = non_null(value.value.type)
            guards, base = self._path(value.value, present=True)
            if not isinstance(record, t.Record | t.Union):
                return guards, base
            attribute = self.names.attributes(records_in(record)[0])[value.name]
            code = Code(f"{base.within(Binding.ATOM)}.{attribute.name}")
            type_ = attribute.field.type
        else:
            code = Code(self.scope.read(value)) if isinstance(value, v.Ref) else self._code(value)
        if not (present and may_be_null(type_)) or (code.text, None) in self.scope.sure:
            return guards, code
        if _REPEATABLE.fullmatch(code.text):
            return [*guards, f"{code.text} is not None"], code
        found = self.scope.temporary("found")
        return [*guards, f"({found} := {code.text}) is not None"], Code(found)

    def _first_present(self, x: v.Value, y: v.Value, expected: t.Type) -> Code:
        if x == v.Lit(None):
            return self._code(y, expected)
        if not may_be_null(x.type):
            return self._code(x, expected)
        guards, code = self._path(x, present=True)
        first = self._widened(code, x.type, expected)
        return _conditional(first, guards, self._code(y, expected)) if guards else first

    def _if_ran(self, value: v.IfRan, expected: t.Type | None) -> Code:
        scope = self.scope
        doubtful = [bind for bind in value.binds if not scope.has_run(bind)]
        if not doubtful:
            return self._code(value.value, expected)
        plain_text = isinstance(value.value, v.Ref) and value.otherwise == v.Lit("")
        if plain_text and (variable := scope.text_or_empty(doubtful[0])):
            return Code(variable)
        fallible = scope.fallible
        present = self._code(value.value, expected)
        if narrowing.path_of(value.value):
            scope.fallible = fallible
        steps = ", ".join(self.names.steps[step_name(bind)] for bind in doubtful)
        return _conditional(present, [f"ctx.ran({steps})"], self._code(value.otherwise, expected))

    def _connective(self, value: v.BinOp) -> Code:
        word, binding = ("and", Binding.AND) if value.op == "&&" else ("or", Binding.OR)
        scope, left = self.scope, self._code(value.x)
        known, sure = scope.known, scope.sure
        scope.known = narrowing.assuming(known, value.x, value.op == "&&")
        scope.sure |= left.if_true if value.op == "&&" else left.if_false
        right = self._code(value.y)
        scope.known, scope.sure = known, sure
        code = Code(f"{left.within(binding)} {word} {right.within(binding)}", binding)
        if value.op == "&&":
            return code._replace(if_true=left.if_true | right.if_true)
        return code._replace(if_false=left.if_false | right.if_false)

    def _null_test(self, value: v.Value, op: str) -> Code:
        """Each thing on the way to the value is tested in turn, since mypy learns from that."""
        guards, code = self._path(value)
        tests = [*guards, f"{code.within(Binding.ATOM)} is not None"]
        tested = [test.removesuffix(" is not None") for test in tests]
        facts = frozenset(fact for each in tested for fact in _excluding(Code(each), {None}))
        if op == "!=":
            return Code(" and ".join(tests), Binding.AND if guards else Binding.COMPARISON, facts)
        text = " or ".join(f"{each} is None" for each in tested)
        return Code(text, Binding.OR if guards else Binding.COMPARISON, if_false=facts)

    def _comparison(self, value: v.BinOp) -> Code:
        op, x, y = value.op, value.x, value.y
        for side, other in ((x, y), (y, x)) if op in ("==", "!=") else ():
            if other == v.Lit(None) and (narrowing.path_of(side) or isinstance(side, v.Call)):
                return self._null_test(side, op)
        left, right = self._code(x), self._code(y)
        if op in ("==", "!="):
            if x.type is t.Scalar.BOOL and isinstance(y, v.Lit) and isinstance(y.value, bool):
                return left if y.value == (op == "==") else _negated(left)
            is_guard = isinstance(x, v.Ref) and x.path[0].startswith(NEXT)
            may_be_vast = all(t.depth_of(z.type) and not isinstance(z, v.ListOf) for z in (x, y))
            known = self.scope.all_known
            if may_be_vast or not (is_guard or narrowing.comparable(known, x, y)):
                equal = Code(f"rt.equal({left.text}, {right.text})")
                return equal if op == "==" else _negated(equal)
        text = f"{left.within(Binding.ATOM)} {op} {right.within(Binding.ATOM)}"
        return Code(text, Binding.COMPARISON)

    def _join(self, value: v.Join, *, checked_later: bool) -> Code:
        parts: list[str | tuple[Code, t.Type]] = []
        for fixed, run in groupby(value.parts, _is_fixed_text):
            if fixed:
                parts.append("".join(str(part.value) for part in run if isinstance(part, v.Lit)))
            else:
                parts += [(self._code(part), part.type) for part in run]
        parts = [part for part in parts if part != ""]
        alone = len(parts) == 1
        shown = [part if isinstance(part, str) else _shown(*part, alone) for part in parts]
        filled = [part for part in shown if isinstance(part, Code)]
        if checked_later and len(shown) == len(filled) == 1:
            return filled[0]
        if not filled or (
            checked_later
            and len(filled) <= _MOST_UNCHECKED_PARTS
            and all(_PLACEHOLDER.fullmatch(code.text) for code in filled)
        ):
            pieces = [
                part if isinstance(part, str) else literals.Placeholder(part.text.replace('"', "'"))
                for part in shown
            ]
            return Code(literals.text(pieces, "\n" if checked_later else " "))
        self.scope.fallible = True
        arguments = (literals.text([p]) if isinstance(p, str) else p[0].text for p in parts)
        return Code(f"rt.join({', '.join(arguments)})")


def _is_fixed_text(part: v.Value) -> bool:
    return isinstance(part, v.Lit) and isinstance(part.value, str)


def _shown(code: Code, type_: t.Type, alone: bool) -> Code:
    """A part that is not `alone` goes into an f-string, which shows an `int` as we do."""
    is_text = type_ is t.Scalar.STRING or isinstance(type_, t.Labels)
    return (
        code if is_text or (type_ is t.Scalar.INT and not alone) else Code(f"rt.show({code.text})")
    )


def _negated(code: Code) -> Code:
    return Code(f"not {code.within(Binding.ATOM)}", Binding.NOT, code.if_false, code.if_true)


def _excluding(subject: Code, excluded: set[Case]) -> narrowing.Facts:
    return frozenset(
        (subject.text, case) for case in excluded if _REPEATABLE.fullmatch(subject.text)
    )


def _conditional(value: Code, guards: list[str], otherwise: Code) -> Code:
    if not guards:
        return value
    text = f"{value.within(Binding.OR)} if {' and '.join(guards)} else {otherwise.text}"
    return Code(text, Binding.CONDITIONAL)
