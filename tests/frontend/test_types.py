"""The types of expressions, steps and outputs."""

import dataclasses

import pytest

from tests.frontend.support import EVERYTHING, errors, llm, only_error, output_type, plain, typed
from threadlang.check import facts_of
from threadlang.check.types import Labels, ListOf, Scalar
from threadlang.frontend import parse_program
from threadlang.syntax import nodes as n

ROUTE = 'step a { route "m" { "p" on "x" -> end on "y" -> end %s } }'


@pytest.mark.parametrize(
    ("steps", "expression", "expected"),
    [
        ("", "1 + inputs.note", "string"),
        ("", '"""${inputs.n}"""', "string"),
        ("", "[1, 2.5, null]", "[float?]"),
        ("", "[[1], [], [2.5]]", "[[float]]"),
        ("", "inputs.maybe.level", '"low" | "high"?'),
        ("", "inputs.maybe.line ?? inputs.f", "float"),
        ("", "inputs.maybe.line ?? inputs.note.line", "int?"),
        ("", 'inputs.maybe.level ?? "none"', "string"),
        ("", "inputs.some ?? []", "[int]"),
        ("", "len(inputs.some) < inputs.f", "bool"),
        ("", 'inputs.maybe.level == "low" && inputs.maybe != null', "bool"),
        ("", "inputs.n == 1.5 || inputs.some == [1] || inputs.note.level == inputs.s", "bool"),
        ("", 'Note(level = "low", text = inputs.note.level)', "Note"),
        (ROUTE % "", "steps.a.output", '"x" | "y"'),
        (ROUTE % "", "steps.a.output?", "string"),
        (ROUTE % "else -> end", "steps.a.output", "string"),
        (llm("a", '"p" expect { one_of "x" }'), "steps.a.output", '"x"'),
        (llm("a", '"p" returns "x" | "y"'), "steps.a.output?", '"x" | "y"?'),
        (llm("a", '"p" returns Note'), "steps.a.output?.text", "string?"),
        ('step a { approve { "p" } }', "steps.a.output?", "bool?"),
        ("step a { tool scale { by = inputs.n all = inputs.ns } }", "steps.a.output", "float"),
        ("let a = for x in inputs.some { yield [x] if x > 0 }", "a", "[[int]]"),
        ("if inputs.b { return null } if inputs.b { return 1 }", "2.5", "float?"),
    ],
)
def test_inferred_types(steps, expression, expected):
    assert output_type(steps, expression) == expected


@pytest.mark.parametrize(
    ("steps", "says"),
    [
        ("if inputs.s {}", "must be `bool`"),
        ("if inputs.b && 1 {}", "must be `bool`"),
        ("if !!inputs.s {}", "must be `bool`"),
        ("if inputs.s == 1 {}", "can never be equal"),
        ("if inputs.s == null {}", "can never be equal"),
        ('if "hihg" == inputs.note.level {}', "did you mean `high`"),
        ('if inputs.s < "b" {}', "orders numbers"),
        ("if inputs.note.line > 1 {}", "`value ?? fallback`"),
        ('let a = [1, "x"]', "must have one type"),
        ('let a = inputs.note.line ?? "x"', "must have one type"),
        ("let a = inputs.note.txet", "did you mean `text`"),
        ("let a = inputs.xs.length", "len(list)"),
        ("let a = len(1)", "string or a list"),
        ("let a = inputs.other", "unknown input"),
        ("let a = 9223372036854775808", "64 bits"),
        ("let a = 1e999", "too large"),
        ('let a = Note(level = "low")', "needs the field `text`"),
        ('let a = Note(level = "low", txet = "")', "did you mean `text`"),
        ('let a = Note(level = inputs.s, text = "")', "but this is `string`"),
        ('let a = Note(level = "low", text = "", text = "")', "duplicate field"),
        ("for x in inputs.s {}", "takes a list"),
        ("for x in inputs.xs limit 100001 {}", "from 1 to 100,000"),
        ("while true limit 0 {}", "from 1 to 100,000"),
        ("return 1", "emits text"),
        ("step a { tool scale { by = 1 all = inputs.some } }", "rebuild the list"),
        ("step a { tool fetch {} }", "needs the parameter `path`"),
        ("step a { tool echo {} }", "unknown tool"),
        ("step a { call Other {} }", "unknown workflow"),
        (llm("a", '"p" retries 6'), "from 0 to 5"),
        (llm("a", '"p" max_tokens 0'), "`max_tokens` must be from 1"),
        (llm("a", '"p" returns Note expect { nonempty }'), "cannot go with `returns`"),
        (llm("a", '"p" expect { check judge }'), "it takes `Note`"),
        (llm("a", '"p" expect { check fetch(depth = "x") }'), "must be `int?`"),
        (llm("a", '"p" returns Note expect { check judge check judge }'), "duplicate check"),
    ],
)
def test_type_errors(steps, says):
    assert says in str(only_error(typed(steps)))


@pytest.mark.parametrize(
    ("declarations", "says"),
    [
        ("type A { next: A? }", "would contain itself"),
        ("type A { b: [B] } type B { a: A }", "would contain itself"),
        ("type A { a: int a: int }", "duplicate field"),
        ("type A {} type A {}", "duplicate type"),
        ("type int {}", "built in"),
        ('type A { a: "x" | "x" }', "duplicate label"),
        ("type A { a: int = 1 }", "cannot have a default"),
        ("tool t() -> int tool t() -> int", "duplicate tool"),
        ("tool t() -> int idempotent", "writes idempotent"),
    ],
)
def test_declaration_errors(declarations, says):
    assert says in str(only_error(f"{declarations}\n{plain()}"))


def test_input_defaults_are_literals_of_their_type():
    def thread(inputs):
        return f'thread T {{ inputs {{ {inputs} }} emit text {{ "" }} }}'

    program = parse_program(thread('a: [float] = [1], b: "x" | "y" = "x", c: int?, d: int'))
    assert facts_of(program).required_inputs == {"d"}
    assert "must be `int`" in errors(thread("a: int = null"))[0]
    assert "must be a literal" in errors(thread('a: string = "a" + "b"'))[0]


def test_records_come_after_those_that_they_use():
    program = parse_program("type A { b: [B]?, c: C } type B { c: C } type C {}" + plain())
    assert [record.name for record in facts_of(program).records] == ["C", "B", "A"]


def test_a_literal_takes_the_type_of_its_place():
    program = parse_program(
        typed(
            "step a { tool scale { by = inputs.note.line ?? 3  all = [1] } }",
            'value { Note(level = "low", text = "t", line = 1) }',
        )
    )
    type_of = facts_of(program).type_of
    by, every = (argument.value for argument in program.steps[0].arguments)
    assert type_of(by) is type_of(by.operands[1]) is type_of(every.items[0]) is Scalar.FLOAT
    assert type_of(every) == ListOf(Scalar.FLOAT)
    assert [type_of(argument.value) for argument in program.emit.value.arguments] == [
        Labels(("low", "high")),
        Scalar.STRING,
        Scalar.INT,
    ]


def test_every_expression_has_a_type():
    def nodes(value):
        if isinstance(value, tuple):
            for item in value:
                yield from nodes(item)
        elif isinstance(value, n.Node):
            yield value
            for field in dataclasses.fields(value):
                yield from nodes(getattr(value, field.name))

    program = parse_program(EVERYTHING)
    expressions = {id(node) for node in nodes(program) if isinstance(node, n.Expr)}
    assert expressions <= facts_of(program).node_types.keys()
    assert facts_of(program) is facts_of(program)
