"""Parses expressions and types."""

import re
from collections.abc import Callable
from typing import TypeVar, get_args

from ..source import Span
from . import nodes as n
from .build import PRECEDENCE, field_access, operation
from .caret import Wanted
from .cursor import Abandon, Cursor
from .guesses import instead_of_function
from .lexer import Template, Token, string_value
from .names import RESERVED, VALUE_WORDS

T = TypeVar("T")

_JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_CONSTANTS = {"true": True, "false": False, "null": None}
_ROOTS: dict[str, Wanted] = {"context": "context", "inputs": "input", "steps": "step"}
_CHAINS: dict[str, n.ChainOperator] = {mark: mark for mark in get_args(n.ChainOperator)}
_COMPARISONS: dict[str, n.ComparisonOperator] = {op: op for op in get_args(n.ComparisonOperator)}
_NOT_VALUES = RESERVED - VALUE_WORDS


def placeholder(span: Span) -> n.Expr:
    """Stands for an expression with a syntax error. The checker passes over it."""
    return n.Variable("", span=span)


def _is_join(node: n.Expr) -> bool:
    return isinstance(node, n.Operation) and node.operator == "+"


class ExpressionParser(Cursor):
    def expression(self, depth: int = 0, floor: int = 1) -> n.Expr:
        """`depth` counts the brackets around it; `floor` is the loosest operator to take."""
        first = self.token
        value = self._negation(depth) if first.text == "!" else self._operand(depth)
        while (level := PRECEDENCE.get(self.token.text, 0)) >= floor:
            mark = self.token.text
            if mark in _CHAINS:
                operands = [value]
                while self.accept(mark):
                    operands.append(self.expression(depth, level + 1))
                if mark == "+" and not (_is_join(value) or _is_join(operands[1])):
                    self.remarks.additions.add(value.span)
                value = operation(_CHAINS[mark], operands, self.since(first))
            elif mark in _COMPARISONS:
                self.advance()
                right = self.expression(depth, level + 1)
                value = n.Comparison(_COMPARISONS[mark], value, right, span=self.since(first))
                if self.token.text in _COMPARISONS:
                    hint = "join two comparisons with `&&`, or put one in brackets"
                    raise self.fail(self.token.span, "comparisons do not chain", hint)
            elif mark == "is" and self.peek().kind in ("name", "string"):
                value = self._is(value, first)
            else:
                break
        return value

    def _is(self, value: n.Expr, first: Token) -> n.Expr:
        word = self.advance()
        if self.token.text in ("not", *_CONSTANTS) or self.token.kind == "string":
            hint = "compare other values with `==` or `!=`; for the opposite, write `!(a is B)`"
            raise self.fail(word.span, "`is` tests which record of a union a value is", hint)
        self.want("record")
        test = n.Is(value, self.name("a record's name", "`a is B`"), span=self.since(first))
        is_another = self.token.text == "is" and self.peek().kind == "name"
        if is_another or self.token.text in _COMPARISONS:
            hint = "join two tests with `&&`, or put one in brackets"
            raise self.fail(self.token.span, "comparisons do not chain", hint)
        if self.token.text in ("+", "??"):
            message = f"`{self.token.text}` binds tighter than `is`"
            raise self.fail(self.token.span, message, "put the test in brackets: `(a is B)`")
        return test

    def _negation(self, depth: int) -> n.Expr:
        marks = []
        while self.token.text == "!":
            marks.append(self.advance())
        value = self._operand(depth)
        # Any run of `!` means the same as one or two of them.
        for mark in reversed(marks[: 2 - len(marks) % 2]):
            value = n.Negation(value, span=self.since(mark))
        return value

    def _operand(self, depth: int) -> n.Expr:
        first = self.token
        value = self._atom(depth)
        fields = []
        while self.accept("."):
            self.want("field")
            word, span = self.word_after_dot("a field name", "`value.field`")
            fields.append(n.Name(word, span=span))
        if fields and self.token.text == "(" and self.token.start == fields[-1].span.end:
            hint = instead_of_function(fields[-1].text) or "do this in a `tool` step"
            raise self.fail(fields[-1].span, "there are no methods", hint)
        if self.token.text == "[":
            hint = "write `first(list)`, `last(list)` or `take(list, 3)`, or `for n, item in list`"
            raise self.fail(self.token.span, "there is no indexing", hint)
        return field_access(value, fields, self.since(first)) if fields else value

    def _atom(self, depth: int) -> n.Expr:
        token = self.token
        if token.kind == "name" and token.text not in _NOT_VALUES:
            return self._named(depth)
        if token.kind == "string":
            return n.Constant(string_value(self.advance()), span=token.span)
        if token.kind == "number":
            return self.number()
        if isinstance(token, Template):
            return self._template(token, depth)
        if token.text not in ("(", "["):
            hint = 'write a value, such as `"text"`, `inputs.name` or `steps.name.output`'
            return placeholder(self.gap("an expression", hint))
        self._enter_bracket(depth)
        if token.text == "[":
            items = self.separated(lambda: self.expression(depth + 1), "]", "`[a, b]`")
            return n.ListExpr(items, span=self.since(token))
        value = self.expression(depth + 1)
        self.expect(")", "a `)` for each `(`")
        return value

    def _named(self, depth: int) -> n.Expr:
        self.want("value")
        token = self.advance()
        if token.text in _ROOTS:
            return self._reference(token)
        if token.text in _CONSTANTS:
            return n.Constant(_CONSTANTS[token.text], span=token.span)
        if self.token.text != "(":
            if token.text == "len":
                raise self.expected("`(`", "write `len(value)`")
            return n.Variable(token.text, span=token.span)
        self._enter_bracket(depth)
        # A record's arguments have names, and a function's have none.
        named = self.token.text == ")" or self.peek().text == "=" or token.text[0].isupper()
        if token.text == "len" or not named:
            form = f"`{token.text[:60]}(value)`"
            values = self.separated(lambda: self.expression(depth + 1), ")", form)
            return n.FunctionCall(token.text, values, span=self.since(token))
        arguments = self.arguments("`Record(field = value)`", depth + 1)
        record = n.Name(token.text, span=token.span)
        return n.RecordExpr(record, arguments, span=self.since(token))

    def _reference(self, root: Token) -> n.Expr:
        form = "`steps.name.output`" if root.text == "steps" else f"`{root.text}.name`"
        self.expect(".", form)
        self.want(_ROOTS[root.text])
        name, self.remarks.places[root.start, "name"] = self.word_after_dot("a name", form)
        if not name:
            return placeholder(self.since(root))
        if root.text == "context":
            return n.ContextRef(name, span=self.since(root))
        if root.text == "inputs":
            return n.InputRef(name, span=self.since(root))
        form = f"`steps.{name[:60]}.output`"
        if not self.accept("."):
            raise self.fail(self.since(root), "a step is read through `.output`", f"write {form}")
        part = "output"
        if self.at_name() and not self.at_keyword_line():
            part = self.keyword(["output", "messages"], "`output`", f"write {form}")
        else:
            self.gap("`output`", f"write {form}")
        optional = self.accept("?")
        return n.StepRef(name, optional, part == "messages", span=self.since(root))

    def number(self) -> n.Constant:
        token = self.advance()
        found = _JSON_NUMBER.fullmatch(token.text)
        if not found:
            hint = "write it as in JSON, with the digits 0 to 9 and no leading zero"
            raise self.fail(token.span, "this is not a valid number", hint)
        if found[1] or found[2]:
            return n.Constant(float(token.text), span=token.span)
        # Thirty digits are enough for the checker to see that an integer is out of range.
        return n.Constant(int(token.text[:30]), span=token.span)

    def _template(self, token: Template, depth: int) -> n.Expr:
        self.advance()
        if not token.holes:
            return n.Constant(token.texts[0], span=token.span)
        parts: list[n.Expr] = []
        for index, text in enumerate(token.texts):
            if text:
                parts.append(n.Constant(text, span=token.span))
            if index < len(token.holes):
                parts.append(self._hole(token.holes[index], depth))
        return operation("+", parts, token.span)

    def _hole(self, tokens: list[Token], depth: int) -> n.Expr:
        outer, index = self.tokens, self.index
        self.tokens = tokens
        self.seek(0)
        try:
            value = self.expression(depth)
            if self.token.kind != "eof":
                hint = "put one expression in `${...}`, or write `\\${` for plain text"
                raise self.expected("`}`", hint)
        except Abandon:
            self.remarks.unsure.add("")
            value = placeholder(tokens[0].span)
        self.tokens = outer
        self.seek(index)
        return value

    def _enter_bracket(self, depth: int) -> None:
        self.limit_depth(depth + 1, "brackets")
        self.advance()

    def argument(self, form: str, depth: int = 0) -> n.Argument:
        first = self.token
        self.start_item()
        self.want("argument")
        name = self.name("a name", form)
        self.expect("=", form)
        argument = n.Argument(name, self.expression(depth), span=self.since(first))
        self.accept(",")
        return argument

    def arguments(self, form: str, depth: int) -> tuple[n.Argument, ...]:
        """Those after a `(`, up to and including the `)`."""
        arguments = []
        while not self.accept(")"):
            arguments.append(self.argument(form, depth))
        return tuple(arguments)

    def separated(self, parse: Callable[[], T], closer: str, form: str) -> tuple[T, ...]:
        """Items with commas between them, up to and including `closer`."""
        items = []
        while not self.accept(closer):
            items.append(parse())
            if self.token.text != closer and not self.accept(","):
                raise self.expected(f"`,` or `{closer}`", f"write {form}")
        return tuple(items)

    def labels(
        self, separator: str, what: str, form: str
    ) -> tuple[tuple[n.Name, ...], tuple[str, ...]]:
        """Some labels, and their meanings if any has one."""
        labels: list[n.Name] = []
        means = []
        while not labels or self.accept(separator):
            self._refuse_null()
            labels.append(self.string(what, form))
            means.append(self.meaning())
        return tuple(labels), tuple(means) if any(means) else ()

    def meaning(self) -> str:
        self.offer(["means"])
        if self.token.text != "means" or self.peek().kind not in ("string", "template"):
            return ""
        self.advance()
        return self.string("a meaning", '`"label" means "what it stands for"`').text

    def at_bound(self) -> bool:
        """Whether this is a `min` or `max` with its number. Alone, either word may be a name."""
        return self.token.text in ("min", "max") and self.peek().kind == "number"

    def _refuse_null(self) -> None:
        if self.token.text in ("null", "None"):
            hint = "end the type with `?`, as in `string?` or `Answer | Refusal?`"
            raise self.fail(self.token.span, "null is not one of the choices", hint)

    def _named_type(self, form: str) -> n.NamedType:
        self.want("type")
        token = self.word("a type", form)
        return n.NamedType(token.text, span=token.span)

    def type(self, depth: int = 0) -> n.TypeNode:
        first = self.token
        node: n.TypeNode
        if first.text == "[":
            self.limit_depth(depth + 1, "types")
            self.advance()
            item = self.type(depth + 1)
            self.expect("]", "a list type as `[string]`")
            node = n.ListType(item, span=self.since(first))
        elif first.kind == "string":
            labels, means = self.labels("|", "a label", '`"low" | "high"`')
            node = n.LabelsType(labels, means, span=self.since(first))
        elif self.peek().text == ":":
            raise self.expected("a type", "write `name: type`")
        else:
            names = [self._named_type("`string`, `int`, `float`, `bool`, `[T]` or a record's name")]
            while self.accept("|"):
                self._refuse_null()
                names.append(self._named_type("a union of records as `Answer | Refusal`"))
            node = n.UnionType(tuple(names), span=self.since(first)) if names[1:] else names[0]
        return n.NullableType(node, span=self.since(first)) if self.accept("?") else node
